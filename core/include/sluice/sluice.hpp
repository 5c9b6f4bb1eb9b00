#pragma once

// The whole library, except for MPI support (<sluice/mpi.hpp>). Link the CMake target
// Sluice::sluice.

#include <sluice/core.hpp>
#include <sluice/kokkos/aligned_view.hpp>
#include <sluice/kokkos/array_transfer.hpp>
#include <sluice/kokkos/cached_array.hpp>
#include <sluice/kokkos/checkpoint.hpp>
#include <sluice/kokkos/kernel_reader.hpp>
#include <sluice/kokkos/mapped_view.hpp>
#include <sluice/kokkos/series.hpp>
#include <sluice/kokkos/tile_ring.hpp>
#include <sluice/kokkos/view_transfer.hpp>
