// Checks random reads and writes from many threads against a model, while calls fail, files change,
// and the process forks and hits its limits. ci/soak runs this test for longer. The test replaces
// the runtimes permanently, so it needs its own process.

#include <deque>
#include <latch>
#include <map>
#include <thread>

#include "drive/thread_descriptors.hpp"
#include "soak/fault_injector.hpp"
#include "soak/fault_scenarios.hpp"
#include "storage/cached_bytes.hpp"
#include "storage/storage_state.hpp"
#include "support/process_limits.hpp"
#include "support/rng.hpp"
#include "support/simulated_gpu.hpp"
#include "support/spaces.hpp"
#include "support/stripes.hpp"
#include "support/system_faults.hpp"

namespace sluice::test {
namespace {

constexpr std::size_t user_count = 6;
/// Exceeds the size at which `auto` checks the page cache. Neighbouring regions share a block.
constexpr std::size_t region_size = 4 * mib + 300'001;
constexpr std::size_t guard_size = 64;
constexpr std::size_t most_shift = 8192;

// Sanitizers do not follow threads across a fork, and need descriptors of their own.
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
constexpr bool is_sanitized = true;
#else
constexpr bool is_sanitized = false;
#endif

/// The resource that the process has run out of during one phase.
enum class Shortage { none, threads, descriptors };

/// One kind of target. Each user owns one region of the target and of its model.
struct SoakTarget {
  SoakTarget(std::size_t members, std::size_t emulated, unsigned seed)
      : model(random_bytes(user_count * region_size, seed)),
        files(scratch, model, members, 64 * kib),
        storage(Storage::striped(files.names(emulated), files.stripe, Mode::update)) {}

  Scratch scratch;
  Bytes model;
  StripeFiles files;
  Storage storage;
};

struct SoakWorkload {
  SoakTarget* target;
  IoConfig config;
  Direction direction;
};

struct Tally {
  std::uint64_t failed = 0;
  std::uint64_t registrations = 0;
  std::uint64_t forks = 0;
  std::uint64_t failed_syncs = 0;
  std::uint64_t reads_of_changed_files = 0;
};

class User {
 public:
  User(std::size_t index, const std::vector<SoakWorkload>& workloads, FaultInjector& injector,
       const TruncatedFile& truncated)
      : region_start_(index * region_size),
        rng_(index),
        fault_scenarios_(rng_, truncated),
        workloads_(workloads),
        injector_(injector),
        source_(random_bytes(2 * region_size, static_cast<unsigned>(rng_.any()))) {
    for (const SoakWorkload& workload : workloads) {
      buffers_.try_emplace(workload.config.space, workload.config.space,
                           region_size + most_shift + 2 * guard_size);
      const Backend backend = backend_of(workload.config.space);
      if (!streams_.contains(backend))
        streams_[backend] = {backend, detail::runtime_of(backend).create_stream(),
                             detail::runtime_of(backend).current_device()};
    }
  }

  void act(Shortage shortage) {
    shortage_ = shortage;
    const SoakWorkload& workload = rng_.among(workloads_);
    if (rng_.one_in(20)) run_fault_scenario(workload);
    if (rng_.one_in(10)) registration_.reset();
    // Sizes are mostly small, cover every order of magnitude, and are block-aligned half of the
    // time.
    const std::size_t unit = below(2) == 0 ? 1 : 4096;
    const std::size_t size =
        detail::round_down(below(1000) == 0 ? region_size - below(region_size / 8) - unit
                                            : below(std::size_t{2} << below(18)),
                           unit);
    const std::size_t first = detail::round_up(region_start_, unit);
    const std::size_t offset =
        first + detail::round_down(below(region_start_ + region_size - size - first + 1), unit);
    const std::size_t shift = detail::round_up(guard_size + below(most_shift / 2), unit);
    const Span guarded =
        buffers_.at(workload.config.space).span(shift - guard_size, size + 2 * guard_size);
    const Span memory = buffers_.at(workload.config.space).span(shift, size);
    Bytes expected = source_.substr(below(region_size - 2 * guard_size), guarded.size());
    SCOPED_TRACE(testing::Message()
                 << workload.config
                 << (workload.direction == Direction::read ? " reads " : " writes ") << size
                 << " at " << offset << " of " << workload.target->storage.name());
    without_faults([&] { upload(guarded, expected); });
    if (rng_.one_in(20)) hold_a_registration(workload, memory, offset);
    const bool succeeded = attempt(workload, memory, offset);
    Bytes found;
    without_faults([&] { found = download(guarded); });
    char* modelled = &workload.target->model[offset];
    if (workload.direction == Direction::read) {
      // After a failure the destination may hold anything, but its guard bytes must be intact.
      expected.replace(guard_size, size, succeeded ? modelled : &found[guard_size], size);
    } else if (succeeded) {
      expected.copy(modelled, size, guard_size);
    } else {
      learn_what_a_failed_write_left(*workload.target, offset, expected.substr(guard_size, size));
    }
    ASSERT_TRUE(same_bytes(found, expected));
  }

  void rest() { registration_.reset(); }

  void add_to(Tally& tally) const {
    tally.failed += tally_.failed;
    tally.registrations += tally_.registrations;
    tally.forks += tally_.forks;
    tally.failed_syncs += fault_scenarios_.failed_syncs;
    tally.reads_of_changed_files += fault_scenarios_.reads_of_changed_files;
  }

 private:
  std::size_t below(std::size_t bound) { return rng_.below(bound); }

  void run_fault_scenario(const SoakWorkload& workload) {
    if (!is_sanitized && rng_.one_in(20)) return fork_a_reader(*workload.target);
    if (shortage_ == Shortage::descriptors) return;
    const Buffer& memory = buffers_.at(workload.config.space);
    rng_.one_in(5)   ? fault_scenarios_.replace_a_file()
    : rng_.one_in(2) ? fault_scenarios_.read_a_rewritten_file(workload.config, memory)
                     : fault_scenarios_.read_the_truncated_file(workload.config, memory);
  }

  /// Registers the next request's range or memory. The registration stays alive for several more
  /// requests, including those of other users.
  void hold_a_registration(const SoakWorkload& workload, Span memory, std::uint64_t offset) {
    try {
      const Storage& storage = workload.target->storage;
      registration_.reset();
      if (workload.direction == Direction::read && rng_.one_in(2)) {
        registration_.emplace(storage, memory.space(), offset, memory.size());
      } else {
        registration_.emplace(storage, memory);
      }
      ++tally_.registrations;
    } catch (const Error&) {
      // A fault was injected, or this target does not support registration.
    }
  }

  /// The child reads into its copy of a possibly registered buffer, and must not touch the
  /// parent's.
  void fork_a_reader(const SoakTarget& target) {
    const Span memory = buffers_.at(Space::host).span(0, most_shift + 2 * piece);
    const Bytes ours = source_.substr(0, memory.size());
    without_faults([&] { upload(memory, ours); });
    ++tally_.forks;
    ASSERT_EQ(
        0, in_child([&] {
          injector_.is_active = false;
          const std::size_t offset = detail::round_up(region_start_, 4096);
          const Path path = rng_.one_in(2) ? Path::direct : Path::automatic;
          try {
            read_async({}, memory, target.storage, offset, {path}).wait();
            EXPECT_TRUE(same_bytes(download(memory), target.model.substr(offset, ours.size())));
          } catch (const Error& error) {
            EXPECT_EQ(error.kind(), ErrorKind::unavailable) << error.what();
          }
          registration_.reset();
        }));
    without_faults([&] { EXPECT_TRUE(same_bytes(download(memory), ours)); });
  }

  /// Whether the error says that an explicitly requested path cannot run at present.
  [[nodiscard]] bool is_rightly_refused(const IoConfig& config, const Error& error) const {
    if (config.path == Path::automatic && config.page_cache != PageCache::bypass) return false;
    if (shortage_ == Shortage::descriptors)
      return error.system_error() == EMFILE || config.path == Path::cufile || is_stale(error);
    return is_stale(error);
  }

  static bool is_stale(const Error& error) {
    return std::string_view(error.what()).find("stale") != std::string_view::npos;
  }

  template <class Action>
  static void without_faults(const Action& action) {
    const FaultInjector::NoFaults no_faults;
    action();
  }

  /// Transfers the same range as a few segments in reverse order.
  Receipt move_segments(const SoakWorkload& workload, Span memory, std::uint64_t offset,
                        const Options& options) {
    std::vector<Segment> segments;
    for (std::size_t end = memory.size(); end > 0;) {
      const std::size_t start = segments.size() == 4 ? 0 : below(end);
      segments.push_back(
          {{static_cast<std::byte*>(memory.data()) + start, end - start, memory.space()},
           offset + start});
      end = start;
    }
    const Storage& storage = workload.target->storage;
    return workload.direction == Direction::read
               ? read_segments_async({}, segments, storage, options).wait()
               : write_segments({}, storage, segments, options);
  }

  Receipt move(const SoakWorkload& workload, Span memory, std::uint64_t offset,
               const Options& options) {
    const Storage& storage = workload.target->storage;
    const bool writes = workload.direction == Direction::write;
    if (rng_.one_in(5)) return move_segments(workload, memory, offset, options);
    if (rng_.one_in(3)) {
      const Stream stream = streams_.at(backend_of(memory.space()));
      const bool may_enqueue = options.path == Path::automatic;
      Request request = may_enqueue && rng_.one_in(2)
                            ? (writes ? enqueue_write(stream, storage, memory, offset, options)
                                      : enqueue_read(stream, memory, storage, offset, options))
                            : (writes ? write_async(stream, storage, memory, offset, options)
                                      : read_async(stream, memory, storage, offset, options));
      if (rng_.one_in(10)) request.cancel();
      return request.wait();
    }
    if (writes) return write(storage, memory, offset, options);
    if (memory.size() % 2 != 0 || rng_.one_in(2)) return read(memory, storage, offset, options);
    const std::array<std::uint64_t, 2> halves{offset, offset + memory.size() / 2};
    return read_batch(memory, storage, {halves.data(), sizeof halves, Space::host}, options);
  }

  bool attempt(const SoakWorkload& workload, Span memory, std::uint64_t offset) {
    const Options options{workload.config.path, static_cast<unsigned>(below(4)),
                          static_cast<unsigned>(below(4)),
                          below(2) * (min_piece * 16 + below(piece)), workload.config.page_cache};
    // The mock cuFile fails when a call is interrupted.
    const auto injected_faults = [&] {
      return injector_.failures +
             (workload.config.path == Path::cufile ? injector_.interruptions.load() : 0);
    };
    const std::uint64_t before = injected_faults();
    try {
      const Receipt receipt = move(workload, memory, offset, options);
      EXPECT_EQ(receipt.bytes(), memory.size());
      return true;
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::cancelled || is_rightly_refused(workload.config, error))
        return false;
      EXPECT_NE(injected_faults(), before) << "no fault was injected, and yet: " << error.what();
      EXPECT_NE(error.kind(), ErrorKind::unavailable) << error.what();
      ++tally_.failed;
      return false;
    }
  }

  static void learn_what_a_failed_write_left(SoakTarget& target, std::size_t offset,
                                             const Bytes& written) {
    Bytes stored(written.size(), '\0');
    without_faults([&] {
      move_bypassing_emulation(
          target.storage.state()->volume,
          {Direction::read, reinterpret_cast<std::byte*>(stored.data()), stored.size(), offset});
    });
    for (std::size_t i = 0; i < stored.size(); ++i) {
      ASSERT_TRUE(stored[i] == written[i] || stored[i] == target.model[offset + i]) << "byte " << i;
      target.model[offset + i] = stored[i];
    }
  }

  std::size_t region_start_;
  Rng rng_;
  FaultScenarios fault_scenarios_;
  const std::vector<SoakWorkload>& workloads_;
  FaultInjector& injector_;
  Bytes source_;
  std::map<Space, Buffer> buffers_;
  /// The streams last as long as the process.
  std::map<Backend, Stream> streams_;
  std::optional<Registration> registration_;
  Shortage shortage_ = Shortage::none;
  Tally tally_;
};

std::vector<SoakWorkload> workloads_on(std::deque<SoakTarget>& targets,
                                       const std::vector<Backend>& backends) {
  std::vector<SoakWorkload> workloads;
  for (SoakTarget& target : targets) {
    const bool can_bypass = !target.storage.why_unavailable(Path::direct, Space::host);
    for (const Backend backend : backends) {
      for (const IoConfig& config : read_configs(backend)) {
        if (config.emulated || (config.page_cache == PageCache::bypass && !can_bypass)) continue;
        for (const Direction direction : {Direction::read, Direction::write}) {
          if (!target.storage.why_unavailable(config.path, config.space, direction))
            workloads.push_back({&target, config, direction});
        }
      }
    }
  }
  return workloads;
}

struct Descriptors {
  std::size_t of_targets = 0;
  std::size_t others = 0;
};

Descriptors count_descriptors(const std::deque<SoakTarget>& targets) {
  Descriptors count;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    std::error_code gone;
    const auto folder = std::filesystem::read_symlink(entry, gone).parent_path();
    const auto holds_it = [&](const SoakTarget& target) {
      return target.scratch.directory() == folder;
    };
    ++(std::any_of(targets.begin(), targets.end(), holds_it) ? count.of_targets : count.others);
  }
  return count;
}

void run_phase(std::deque<User>& users, std::uint64_t operations, Shortage shortage) {
  // The users' own threads start before the shortage does.
  std::latch start(1);
  std::optional<NoMoreThreads> no_threads;
  std::optional<NoMoreDescriptors> no_descriptors;
  std::vector<std::jthread> threads;
  threads.reserve(users.size());
  for (User& user : users) {
    threads.emplace_back([&] {
      start.wait();
      for (std::uint64_t i = 0; i < operations && !testing::Test::HasFailure(); ++i)
        user.act(shortage);
      user.rest();
    });
  }
  if (shortage == Shortage::threads) no_threads.emplace();
  if (shortage == Shortage::descriptors) no_descriptors.emplace();
  start.count_down();
}

TEST(Soak, LeavesNoWrongByteAndKeepsNothing) {
  constexpr std::array phases{Shortage::none, Shortage::threads,
                              is_sanitized ? Shortage::none : Shortage::descriptors,
                              Shortage::none};
  const std::uint64_t seed = soak_seed();
  const std::uint64_t operations = soak_operations();
  // Like the runtimes that they replace, these objects are never destroyed.
  static auto* const injector = new FaultInjector(seed);
  static auto* const runtimes = new std::deque<FaultyRuntime>;
  std::vector<Backend> backends;
  for (const Space space : {Space::host, Space::cuda, Space::hip}) {
    if (why_unavailable(space)) continue;
    const Backend backend = backends.emplace_back(backend_of(space));
    set_mock_runtime(backend, runtimes->emplace_back(detail::runtime_of(backend), *injector));
  }
  std::deque<SoakTarget> targets;
  for (const auto& [members, emulated] : {std::pair{1U, 0U}, {1U, 1U}, {3U, 0U}, {3U, 2U}})
    targets.emplace_back(members, emulated, members + emulated);
  const std::vector<SoakWorkload> workloads = workloads_on(targets, backends);
  const Scratch scratch;
  const TruncatedFile truncated(scratch, 256 * kib, std::chrono::microseconds(500));
  std::deque<User> users;
  for (std::size_t index = 0; index < user_count; ++index)
    users.emplace_back(index, workloads, *injector, truncated);

  const auto decide = [](std::size_t size, off_t) { return injector->decide(size); };
  const SystemFaults faults(decide);
  const RingFaults ring_faults(decide);
  const auto held_from_runtimes = [] {
    std::int64_t sum = 0;
    for (const FaultyRuntime& runtime : *runtimes) sum += runtime.held;
    return sum;
  };
  const std::int64_t held_by_users = held_from_runtimes();
  std::optional<Descriptors> at_first;
  for (const Shortage shortage : phases) {
    injector->is_active = true;
    run_phase(users, detail::divide_up(operations, phases.size() * user_count), shortage);
    injector->is_active = false;
    for (const SoakTarget& target : targets)
      EXPECT_TRUE(same_bytes(target.files.collect(), target.model)) << target.storage.name();
    EXPECT_LE(pinned_bytes(), pinned_limit());
    release_idle_resources();
    EXPECT_EQ(pinned_bytes(), 0);
    EXPECT_EQ(held_from_runtimes(), held_by_users);
    // Only the thread that watches streams remains.
    EXPECT_LE(own_threads(), 1);
    const Descriptors now = count_descriptors(targets);
    if (!at_first) at_first = now;
    EXPECT_EQ(now.others, at_first->others);
    EXPECT_LE(now.of_targets, at_first->of_targets + detail::ThreadDescriptors::most_open);
  }
  Tally tally;
  for (const User& user : users) user.add_to(tally);
  EXPECT_TRUE(tally.failed > 0 && tally.registrations > 0 && tally.failed_syncs > 0 &&
              tally.reads_of_changed_files > 0 && (tally.forks > 0 || is_sanitized))
      << "too short a run to meet every kind of fault";
  fmt::print(
      "{} operations of {} kinds with the {} {} backend, seed {}: {} were made to fail, beside {} "
      "Registrations, {} forks, {} failed syncs and {} reads of changed files{}\n",
      operations, workloads.size(), SimulatedGpu::get() != nullptr ? "simulated" : "real",
      to_string(backends.back()), seed, tally.failed, tally.registrations, tally.forks,
      tally.failed_syncs, tally.reads_of_changed_files,
      is_sanitized ? "; SKIPPED under a sanitizer: forks, and the limit on descriptors" : "");
}

}  // namespace
}  // namespace sluice::test
