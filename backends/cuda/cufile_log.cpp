#include "cuda/cufile_log.hpp"

#include <unistd.h>

#include <cstdlib>
#include <fstream>
#include <list>
#include <string>
#include <vector>

#include "base/process.hpp"

namespace sluice::detail {
namespace {

// NOLINTBEGIN(concurrency-mt-unsafe): cuFile is about to read the same variables
bool has_user_chosen_a_place() {
  if (std::getenv("CUFILE_LOGFILE_PATH") != nullptr) return true;
  const char* chosen = std::getenv("CUFILE_ENV_PATH_JSON");
  std::ifstream settings(chosen != nullptr ? chosen : "/etc/cufile.json");
  // The only key named "dir" is logging.dir, which is commented out in the default file.
  for (std::string line; std::getline(settings, line);) {
    if (line.find("\"dir\"") < line.find("//")) return true;
  }
  return false;
}
// NOLINTEND(concurrency-mt-unsafe)

}  // namespace

// cuFile takes its log path only from the environment variable, and from no API call. setenv may
// free the list that another thread is searching, so `environ` is pointed at a copy that is never
// freed.
CufileLogSilenced::CufileLogSilenced() {
  if (has_user_chosen_a_place()) return;
  const auto lock = lock_against_fork();
  std::vector<char*>& copy = process_wide<std::list<std::vector<char*>>>().emplace_back();
  for (char** variable = environ; variable != nullptr && *variable != nullptr; ++variable)
    copy.push_back(*variable);
  copy.insert(copy.end(), {const_cast<char*>("CUFILE_LOGFILE_PATH=/dev/null"), nullptr});
  programs_environment_ = environ;
  environ = own_environment_ = copy.data();
}

CufileLogSilenced::~CufileLogSilenced() {
  // If the program has called setenv meanwhile, `environ` is no longer the copy, and is left alone.
  if (own_environment_ != nullptr && environ == own_environment_) environ = programs_environment_;
}

}  // namespace sluice::detail
