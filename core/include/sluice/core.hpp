#pragma once

// Everything that needs no Kokkos. It comes with the CMake target Sluice::core.

#include <sluice/language.hpp>

#include <sluice/buffer.hpp>
#include <sluice/error.hpp>
#include <sluice/identity.hpp>
#include <sluice/registration.hpp>
#include <sluice/resources.hpp>
#include <sluice/saving.hpp>
#include <sluice/trace.hpp>
#include <sluice/transfer.hpp>
