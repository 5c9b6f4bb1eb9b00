#include "base/workers.hpp"

#include <array>
#include <bit>
#include <deque>
#include <exception>
#include <map>
#include <utility>

#include "base/process.hpp"
#include "base/topology.hpp"
#include "base/worker_threads.hpp"

namespace sluice::detail {
namespace {

/// Sixteen copying threads fill a PCIe 5 x16 link; more only take cores from the program.
constexpr unsigned most_default_lanes = 16;

// Work is sorted into classes by size: up to 128 KiB, up to 1 MiB, and so on by factors of eight.
// The classes take turns, and within a class the oldest work comes first.
constexpr unsigned size_classes = 6;
constexpr unsigned first_large_class = 2;
/// While the workers finish one large errand, the next is being planned.
constexpr unsigned most_leading_errands = 2;
/// From here on errands are planned one at a time, so that none gets the workers before an older
/// one.
constexpr unsigned first_ordered_class = 3;

unsigned class_of(std::size_t bytes) {
  const auto bits = static_cast<unsigned>(std::bit_width((bytes - (bytes > 0)) / (128 * kib)));
  return std::min((bits + 2) / 3, size_classes - 1);
}

class Crew;

/// The errand that this thread runs.
struct OwnErrand {
  Crew* crew = nullptr;
  unsigned size_class = 0;
  bool is_planning = false;
};
thread_local OwnErrand own_errand;

/// Work that its owner shares.
struct Shared {
  const std::function<bool()>& turn;
  unsigned lanes;
  unsigned size_class;
  /// It belongs to an errand, and can use all workers.
  bool leads;
  std::atomic<unsigned> helpers = 0;
  std::atomic<bool> is_over = false;
  std::atomic<bool> has_failed = false;
  std::exception_ptr failure{};

  template <class Stays>
  void take_turns_while(const Stays& stays) noexcept {
    try {
      while (!is_over.load(std::memory_order_relaxed)) {
        if (!turn()) is_over = true;
        if (!stays()) return;
      }
    } catch (...) {
      if (!has_failed.exchange(true)) failure = std::current_exception();
      is_over = true;
    }
  }
};

/// Decides what the workers of one NUMA node do next.
class Crew {
 public:
  explicit Crew(int node)
      : lanes(std::min(usable_cpus(node), most_default_lanes)),
        threads_(node, [this] { serve(); }) {}

  void share(Shared& work) {
    Lock lock(lock_);
    shared_.push_back(&work);
    shared_count_ = shared_.size();
    ++lanes_at_work_;
    if (own_errand.crew == this) end_planning();
    summon(lock);
    work.take_turns_while([] { return true; });
    lock.lock();
    std::erase(shared_, &work);
    shared_count_ = shared_.size();
    --lanes_at_work_;
    summon(lock);
    for (Backoff backoff; work.helpers > 0;) backoff.pause();
    if (work.failure) std::rethrow_exception(work.failure);
  }

  void post(std::shared_ptr<Errand> errand, std::size_t bytes) {
    Lock lock(lock_);
    classes_[class_of(bytes)].waiting.emplace_back(std::move(errand), bytes);
    waiting_bytes_ += bytes;
    ++unfinished_errands_;
    summon(lock);
  }

  void let_next_start() {
    Lock lock(lock_);
    end_planning();
    summon(lock);
  }

  bool run_stranded() {
    if (threads_.count() > 0) return false;
    Lock lock(lock_);
    return threads_.count() == 0 && run_an_errand(lock);
  }

  [[nodiscard]] bool has_many_errands() const { return unfinished_errands_ >= lanes / 2 + 1; }

  [[nodiscard]] std::size_t waiting_bytes() const { return waiting_bytes_; }

  void stop_idle() {
    Lock lock(lock_);
    // Those that have just ended their work are idle in a moment.
    for (int tries = 0; tries < 1000 && threads_.on_their_way(busy_) > 0; ++tries) {
      lock.unlock();
      std::this_thread::sleep_for(std::chrono::microseconds(20));
      lock.lock();
    }
    threads_.stop_idle(lock);
  }

  const unsigned lanes;
  std::atomic<std::size_t> expected_bytes = 0;

 private:
  using Lock = WorkerThreads::Lock;
  struct SizeClass {
    /// Each with its bytes.
    std::deque<std::pair<std::shared_ptr<Errand>, std::size_t>> waiting;
    unsigned running = 0;
    unsigned planning = 0;
  };

  [[nodiscard]] unsigned startable(unsigned size_class) const {
    const SizeClass& errands = classes_[size_class];
    const bool is_ordered = size_class >= first_ordered_class;
    if (errands.waiting.empty() || (is_ordered && errands.planning > 0)) return 0;
    unsigned room = most_errands - std::min(running_errands_, most_errands);
    if (errands.running == 0) room = std::max(room, 1U);
    if (is_ordered) room = std::min(room, 1U);
    if (size_class >= first_large_class) {
      unsigned leading = errands.planning;
      for (const Shared* work : shared_)
        leading += work->leads && work->size_class == size_class && !work->is_over ? 1 : 0;
      room = std::min(room, most_leading_errands - std::min(leading, most_leading_errands));
    }
    return static_cast<unsigned>(std::min<std::size_t>(room, errands.waiting.size()));
  }

  /// Concurrent requests share the CPUs, rather than each bringing as many lanes again.
  [[nodiscard]] unsigned most_lanes_beside(const Shared& work) const {
    return std::max(lanes, work.lanes);
  }

  [[nodiscard]] unsigned vacancies(const Shared& work) const {
    const unsigned most = most_lanes_beside(work);
    if (work.is_over) return 0;
    return std::min(work.lanes - 1 - work.helpers, most - std::min<unsigned>(lanes_at_work_, most));
  }

  /// It drops the lock.
  void summon(Lock& lock) {
    unsigned wanted = 0;
    for (const Shared* work : shared_) wanted = std::max(wanted, vacancies(*work));
    for (unsigned size_class = 0; size_class < size_classes; ++size_class)
      wanted += startable(size_class);
    threads_.summon(lock, wanted - std::min(wanted, threads_.on_their_way(busy_)));
  }

  void end_planning() {
    if (std::exchange(own_errand.is_planning, false)) --classes_[own_errand.size_class].planning;
  }

  bool run_an_errand(Lock& lock) {
    for (unsigned tried = 0; tried < size_classes; ++tried) {
      const unsigned size_class = errand_turn_ = (errand_turn_ + 1) % size_classes;
      if (startable(size_class) == 0) continue;
      SizeClass& errands = classes_[size_class];
      auto [errand, bytes] = std::move(errands.waiting.front());
      waiting_bytes_ -= bytes;
      errands.waiting.pop_front();
      own_errand = {this, size_class, size_class >= first_large_class};
      errands.planning += own_errand.is_planning ? 1 : 0;
      ++errands.running;
      ++running_errands_;
      busy_ += is_worker;
      is_worker != 0 ? summon(lock) : lock.unlock();
      errand->run();
      errand.reset();
      lock.lock();
      end_planning();
      own_errand = {};
      --errands.running;
      --running_errands_;
      --unfinished_errands_;
      busy_ -= is_worker;
      return true;
    }
    return false;
  }

  bool help(Lock& lock) {
    Shared* work = nullptr;
    const auto wait_of = [this](const Shared* one) {
      return (one->size_class + size_classes - help_turn_) % size_classes;
    };
    for (Shared* candidate : shared_) {
      if (vacancies(*candidate) > 0 && (work == nullptr || wait_of(candidate) < wait_of(work)))
        work = candidate;
    }
    if (work == nullptr) return false;
    help_turn_ = (work->size_class + 1) % size_classes;
    ++work->helpers;
    ++lanes_at_work_;
    ++busy_;
    summon(lock);
    const unsigned most = most_lanes_beside(*work);
    work->take_turns_while([&] { return shared_count_ == 1 && lanes_at_work_ <= most; });
    --lanes_at_work_;
    --busy_;
    // The owner may end the work from here on.
    --work->helpers;
    lock.lock();
    return true;
  }

  void serve() {
    is_worker = 1;
    for (Lock lock(lock_); run_an_errand(lock) || help(lock) || threads_.idle(lock);) {
    }
  }

  /// 0 on a thread of the program's that runs a stranded errand.
  static inline thread_local unsigned is_worker = 0;

  SpinLock lock_;
  std::array<SizeClass, size_classes> classes_;
  /// The oldest first.
  std::vector<Shared*> shared_;
  unsigned running_errands_ = 0;
  std::atomic<std::size_t> waiting_bytes_ = 0;
  unsigned errand_turn_ = 0;
  unsigned help_turn_ = 0;
  std::atomic<std::size_t> unfinished_errands_ = 0;
  std::atomic<unsigned> busy_ = 0;
  // Helpers look at these two after every turn.
  alignas(64) std::atomic<std::size_t> shared_count_ = 0;
  std::atomic<unsigned> lanes_at_work_ = 0;
  WorkerThreads threads_;
};

struct Crews {
  std::mutex mutex;
  std::map<int, Crew> by_node;
};

Crew& crew_of(int node) {
  // Spares small requests a lock that all threads would share.
  thread_local std::tuple<Crews*, int, Crew*> last;
  auto& crews = process_wide<Crews>();
  if (std::get<Crews*>(last) != &crews || std::get<int>(last) != node) {
    const std::lock_guard lock(crews.mutex);
    last = {&crews, node, &crews.by_node.try_emplace(node, node).first->second};
  }
  return *std::get<Crew*>(last);
}

}  // namespace

unsigned default_lanes(int node) { return crew_of(node).lanes; }

void share_turns(const Team& team, const std::function<bool()>& turn) {
  Crew& crew = crew_of(team.node);
  const bool is_errand = own_errand.crew == &crew;
  Shared work{turn, team.lanes, is_errand ? own_errand.size_class : class_of(team.bytes),
              is_errand && team.lanes >= crew.lanes};
  crew.share(work);
}

void run_lanes(Pieces& pieces, Team team, const std::function<void(unsigned)>& lane) {
  team.lanes = static_cast<unsigned>(std::min<std::size_t>(team.lanes, pieces.count()));
  std::atomic<unsigned> lanes_seen = 0;
  take_turns(team, [&] {
    try {
      lane(lanes_seen++);
    } catch (...) {
      pieces.stop();
      throw;
    }
    return false;
  });
}

ExpectedErrand::ExpectedErrand(std::size_t bytes, int node)
    : sum_(crew_of(node).expected_bytes), bytes_(bytes) {
  sum_ += bytes;
}

void post_errand(std::shared_ptr<Errand> errand, std::size_t bytes, int node) {
  crew_of(node).post(std::move(errand), bytes);
}

bool is_one_of_many_errands() {
  return own_errand.crew != nullptr && own_errand.crew->has_many_errands();
}

std::size_t bytes_of_waiting_errands() {
  return own_errand.crew != nullptr ? own_errand.crew->waiting_bytes() : 0;
}

std::size_t bytes_of_coming_errands() {
  return own_errand.crew != nullptr ? bytes_of_waiting_errands() + own_errand.crew->expected_bytes
                                    : 0;
}

void let_next_errand_start() {
  if (own_errand.is_planning) own_errand.crew->let_next_start();
}

bool run_stranded_errand(int node) { return crew_of(node).run_stranded(); }

void stop_idle_workers() {
  auto& crews = process_wide<Crews>();
  std::unique_lock lock(crews.mutex);
  for (auto& [node, crew] : crews.by_node) {
    lock.unlock();
    crew.stop_idle();
    lock.lock();
  }
}

}  // namespace sluice::detail
