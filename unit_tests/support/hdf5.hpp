#pragma once

#include <gtest/gtest.h>

#include "formats/formats.hpp"

#define SLUICE_SKIP_WITHOUT_HDF5()                                                          \
  if (const auto reason = sluice::detail::unavailable_reason(sluice::detail::require_hdf5)) \
  GTEST_SKIP() << *reason
