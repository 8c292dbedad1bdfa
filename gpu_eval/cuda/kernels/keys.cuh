// Scores to keys and back. Counterpart: gpu_eval/core/keys.py.
// All on bits: CuPy compiles with flush-to-zero, which would tie tiny float32 scores with 0.
constexpr Key SIGN = Key(1) << (8 * sizeof(Key) - 1);
constexpr Key FLIP = KIND == KIND_UNSIGNED ? Key(~Key(0)) : Key(SIGN - 1);
constexpr bool IS_FLOAT = KIND == KIND_FLOAT || KIND == KIND_BFLOAT;

__device__ inline Key encode(Stored stored) {
  Key bits = Key(stored);
  return IS_FLOAT && (bits & SIGN) ? Key(bits - 1) : Key(bits ^ FLIP);
}

__device__ inline double decode(Key key) {
  u64 bits = IS_FLOAT && (key & SIGN) ? Key(key + 1) : Key(key ^ FLIP);
  if (!IS_FLOAT) return double(Stored(bits));
  if (sizeof(Key) == 8) return __longlong_as_double(bits);
  constexpr int FRACTION = sizeof(Key) > 2 ? 23 : KIND == KIND_BFLOAT ? 7 : 10;
  constexpr int TOP = FRACTION == 10 ? 31 : 255;  // The exponent of infinity.
  int exponent = bits >> FRACTION & TOP;
  u64 digits = (bits & ((1u << FRACTION) - 1)) | u64(exponent > 0) << FRACTION;
  double unit = __longlong_as_double(i64(1023 + max(exponent, 1) - TOP / 2 - FRACTION) << 52);
  double size = exponent == TOP ? -MINUS_INFINITY : double(digits) * unit;
  return bits & SIGN ? -size : size;
}

// Consecutive rows of one model, somewhere in device memory. See `upload.FRAGMENT`.
struct Fragment {
  const Stored* scores;
  i64 stride;
  u32 start, size;
  u64 model;
};

// Writes each score's key at its row's place among the arranged rows. Grid: (fragments, any).
// Without `positions`, the place comes from `labels`: for each 32 rows, their bits and the
// positives before them. A warp then writes two runs of neighbouring keys.
extern "C" __global__ void place_keys(const Fragment* fragments, const uint2* labels,
                                      const u32* positions, u32 rows, u32 positives, Key* keys) {
  Fragment fragment = fragments[blockIdx.x];
  keys += fragment.model * rows;
  for (u32 i = blockIdx.y * THREADS + threadIdx.x; i < fragment.size; i += gridDim.y * THREADS) {
    u32 row = fragment.start + i, place;
    if (positions) {
      place = positions[row];
    } else {
      uint2 word = labels[row / 32];
      u32 earlier = word.y + __popc(word.x & ((1u << row % 32) - 1));
      place = word.x >> row % 32 & 1 ? earlier : positives + row - earlier;
    }
    keys[place] = encode(fragment.scores[i * fragment.stride]);
  }
}
