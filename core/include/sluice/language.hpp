#pragma once

// A missing header ends the compilation at once. After an #error, hundreds of others would follow.
#if __cplusplus <= 201703L
#include "Sluice needs C++20; compile with -std=c++20 or later"
#endif
