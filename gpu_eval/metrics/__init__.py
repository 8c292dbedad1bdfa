"""From a backend's counts and sums to reported numbers. Pure, and shared by both backends."""
