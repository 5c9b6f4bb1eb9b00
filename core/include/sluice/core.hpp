#pragma once

// The part of the library that needs no Kokkos. Link the CMake target Sluice::core.

#include <sluice/language.hpp>

#include <sluice/buffer.hpp>
#include <sluice/error.hpp>
#include <sluice/identity.hpp>
#include <sluice/registration.hpp>
#include <sluice/resources.hpp>
#include <sluice/saving.hpp>
#include <sluice/trace.hpp>
#include <sluice/transfer.hpp>
