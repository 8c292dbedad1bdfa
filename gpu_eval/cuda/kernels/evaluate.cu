// The one translation unit, compiled for each type of score that a run meets.
#include "common.cuh"
#include "keys.cuh"
#include "sorting.cuh"
#include "formulas.cuh"
#include "probes.cuh"
#include "sweep.cuh"
#include "weights.cuh"
#include "rowwise.cuh"
