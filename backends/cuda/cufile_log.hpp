#pragma once

namespace sluice::detail {

/// cuFile opens its log at startup, by default as `cufile.log` in the current folder. While this
/// object exists, the environment names /dev/null instead, unless the user has chosen a log path.
class CufileLogSilenced {
 public:
  CufileLogSilenced();
  CufileLogSilenced(const CufileLogSilenced&) = delete;
  CufileLogSilenced& operator=(const CufileLogSilenced&) = delete;
  ~CufileLogSilenced();

 private:
  char** programs_environment_ = nullptr;
  char** own_environment_ = nullptr;
};

}  // namespace sluice::detail
