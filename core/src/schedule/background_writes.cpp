#include "schedule/background_writes.hpp"

#include <unistd.h>

#include <cstdlib>
#include <functional>

#include "base/thread_id.hpp"
#include "schedule/job.hpp"

namespace sluice::detail {
namespace {

namespace fs = std::filesystem;

struct BackgroundWrite {
  std::weak_ptr<Job> job;
  fs::path saved;
};

struct BackgroundWrites {
  std::mutex mutex;
  std::vector<BackgroundWrite> all;
};

/// Returns the absolute path, with symbolic links resolved in all components except the last.
fs::path entry_of(const fs::path& file) {
  std::error_code unseen;
  const fs::path absolute = fs::absolute(file, unseen);
  return fs::weakly_canonical(absolute.parent_path(), unseen) / absolute.filename();
}

/// `is_wanted` makes system calls, so it is called only for unfinished saves.
std::vector<std::shared_ptr<Job>> saves(const std::function<bool(const fs::path&)>& is_wanted) {
  std::vector<std::pair<std::shared_ptr<Job>, fs::path>> unfinished;
  {
    auto& [mutex, all] = process_wide<BackgroundWrites>();
    const std::lock_guard lock(mutex);
    for (const auto& [weak, saved] : all) {
      const auto job = saved.empty() ? nullptr : weak.lock();
      if (job && !job->has_ended()) unfinished.emplace_back(job, saved);
    }
  }
  std::vector<std::shared_ptr<Job>> wanted;
  for (const auto& [job, saved] : unfinished) {
    if (is_wanted(entry_of(saved))) wanted.push_back(job);
  }
  return wanted;
}

bool leads_to(fs::path name, const fs::path& entry) {
  constexpr int most_links = 40;
  std::error_code not_a_link;
  for (int links = 0; links < most_links && !not_a_link; ++links) {
    if (entry_of(name) == entry) return true;
    name = name.parent_path() / fs::read_symlink(name, not_a_link);
  }
  return false;
}

bool lies_in(const fs::path& folder, const fs::path& entry) {
  std::error_code unseen;
  return fs::equivalent(folder, entry.parent_path(), unseen);
}

void finish_background_writes() {
  std::vector<BackgroundWrite> writes;
  {
    auto& [mutex, all] = process_wide<BackgroundWrites>();
    const std::lock_guard lock(mutex);
    writes = all;
  }
  for (const BackgroundWrite& write : writes) {
    const auto job = write.job.lock();
    if (!job || job->is_outcome_seen()) continue;
    job->wait();
    job->report_failure();
  }
}

/// `exit` destroys the calling thread's thread-local objects before any static object, and before a
/// GPU runtime shuts down. The `atexit` handler below covers an `exit` from another thread than the
/// main thread.
[[gnu::constructor]] void finish_writes_at_exit() {
  struct Finisher {
    ~Finisher() { finish_background_writes(); }
  };
  if (thread_id() == getpid()) [[maybe_unused]]
    thread_local const Finisher finisher;
}

}  // namespace

void track_background_write(const std::shared_ptr<Job>& job, const fs::path& saved) {
  static constinit std::atomic<bool> has_handler = false;
  if (!has_handler && !has_handler.exchange(true)) std::atexit(finish_background_writes);
  auto& [mutex, all] = process_wide<BackgroundWrites>();
  const std::lock_guard lock(mutex);
  // Prune only when the vector is full, which keeps the amortized cost per write constant.
  if (all.size() == all.capacity()) {
    std::erase_if(all, [](const BackgroundWrite& one) { return one.job.expired(); });
    all.reserve(2 * all.size());
  }
  all.push_back({job, saved});
}

void await_saves_of(const fs::path& file) {
  for (const auto& job : saves([&](const fs::path& entry) { return leads_to(file, entry); }))
    job->wait();
}

void await_saves_in(const fs::path& folder, std::string_view prefix) {
  const auto is_wanted = [&](const fs::path& entry) {
    return entry.filename().string().starts_with(prefix) && lies_in(folder, entry);
  };
  for (const auto& job : saves(is_wanted)) job->wait();
}

std::vector<std::shared_ptr<Job>> saves_of(const fs::path& file_or_folder) {
  return saves([&](const fs::path& entry) {
    return leads_to(file_or_folder, entry) || lies_in(file_or_folder, entry);
  });
}

}  // namespace sluice::detail
