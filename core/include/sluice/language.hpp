#pragma once

// A missing header stops the compiler at once, whereas an #error would be followed by hundreds of
// other errors.
#if __cplusplus <= 201703L
#include "Sluice needs C++20; compile with -std=c++20 or later"
#endif
