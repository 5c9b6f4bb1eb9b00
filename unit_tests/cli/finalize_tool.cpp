// A Kokkos tool that says when Kokkos is finalized.

#include <cstdio>

extern "C" void kokkosp_finalize_library() { std::fputs("Kokkos was finalized\n", stderr); }
