#include "support/verdict.hpp"

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  return sluice::test::verdict(RUN_ALL_TESTS());
}
