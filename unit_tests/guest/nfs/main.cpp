// Checkpoints on two NFS clients, which nfs.sh sets up.
//
//   sluice_on_nfs SCENARIO CLIENTS
//
// CLIENTS has one letter for each rank of the scenario's main job, such as "abab". In the working
// directory, a/ and b/ are the two clients' mounts of server/. Ranks give Sluice only their own
// client's path. Results are checked in server/, which no client's cache affects.

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <iostream>
#include <map>
#include <random>
#include <set>
#include <sluice/sluice.hpp>
#include <system_error>
#include <thread>

#include "job.hpp"

namespace sluice::nfs_test {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

using Names = std::set<std::string>;
using Step = std::uint64_t;
using Values = Kokkos::View<std::uint64_t**, Kokkos::LayoutRight, Kokkos::HostSpace>;

constexpr unsigned keep = 2;
constexpr const char* lock_name = ".sluice-lock";

struct Array {
  const char* name;
  std::array<std::size_t, 2> shape;
  unsigned split_axis;
};

/// The extents are prime, so that no rank's box ends on a page boundary.
constexpr std::array<Array, 2> arrays{{{"by_rows", {509, 251}, 0}, {"by_columns", {67, 131}, 1}}};

/// One rank's box of an array. No value occurs twice, in any array or at any step.
class Box {
 public:
  Box(const Array& array, std::size_t rank, std::size_t ranks) : array_(array) {
    std::array<std::size_t, 2> extents = array.shape;
    const unsigned axis = array.split_axis;
    start_[axis] = array.shape[axis] * rank / ranks;
    extents[axis] = array.shape[axis] * (rank + 1) / ranks - start_[axis];
    values_ = Values(std::string(array.name), extents[0], extents[1]);
  }

  void add_to(Checkpoint& checkpoint) const {
    checkpoint.add(array_.name, values_,
                   {.shape = {array_.shape[0], array_.shape[1]}, .start = {start_[0], start_[1]}});
  }

  void read_from(const ArrayFile& file) const { sluice::read(values_, file[array_.name]); }

  void fill(Step step) const {
    for (std::size_t row = 0; row < values_.extent(0); ++row)
      for (std::size_t column = 0; column < values_.extent(1); ++column)
        values_(row, column) = value_at(step, row, column);
  }

  void verify(Step step) const {
    std::size_t wrong = 0;
    for (std::size_t row = 0; row < values_.extent(0); ++row)
      for (std::size_t column = 0; column < values_.extent(1); ++column)
        wrong += values_(row, column) != value_at(step, row, column) ? 1 : 0;
    require(wrong == 0, std::to_string(wrong) + " values of " + array_.name +
                            " are wrong at step " + std::to_string(step));
  }

 private:
  std::uint64_t value_at(Step step, std::size_t row, std::size_t column) const {
    return step << 40 | Step{array_.split_axis} << 32 | (start_[0] + row) << 16 |
           (start_[1] + column);
  }

  Array array_;
  std::array<std::size_t, 2> start_{};
  Values values_;
};

std::string file_name(Step step) {
  const std::string digits = std::to_string(step);
  return "step-" + std::string(10 - digits.size(), '0') + digits + ".h5";
}

Names names_in(const fs::path& folder) {
  Names names;
  for (const fs::path& entry : fs::directory_iterator(folder)) names.insert(entry.filename());
  return names;
}

/// Returns 0 if the folder has no checkpoint.
Step newest_step_in(const fs::path& folder) {
  Step newest = 0;
  for (const std::string& name : names_in(folder))
    if (name.starts_with("step-") && name.ends_with(".h5"))
      newest = std::max<Step>(newest, std::stoull(name.substr(5)));
  return newest;
}

std::string joined(const Names& names) {
  std::string text;
  for (const std::string& name : names) text += ' ' + name;
  return text;
}

/// The checkpoint folder, as the server and the two clients see it.
struct Folder {
  std::string name;

  fs::path on_server() const { return fs::path("server") / name; }
  fs::path on_client_of(const Rank& rank) const {
    return fs::path(std::string(1, rank.client)) / name;
  }
  bool has(const std::string& file) const { return fs::exists(on_server() / file); }
  Step newest_step() const { return newest_step_in(on_server()); }

  /// Lists the hidden temporary files of saves.
  Names partial_files() const {
    Names names = names_in(on_server());
    std::erase_if(names, [](const std::string& file) {
      return !file.starts_with(".sluice-") || file == lock_name;
    });
    return names;
  }
};

/// One rank's part of a program that keeps checkpoints.
class Solver {
 public:
  Solver(const Folder& folder, const Rank& rank, Files files = Files::one)
      : checkpoint_(folder.on_client_of(rank), &rank, {.keep = keep, .files = files}) {
    for (const Array& array : arrays)
      boxes_.emplace_back(array, rank.index, rank.count()).add_to(checkpoint_);
  }

  void save(Step step) {
    for (const Box& box : boxes_) box.fill(step);
    checkpoint_.save(Kokkos::DefaultHostExecutionSpace(), step);
  }

  void wait() { checkpoint_.wait(); }

  /// Restores and verifies step `oldest` or a later one, and returns that step, or 0 if there is
  /// none.
  Step restore(Step oldest) {
    const Step step = checkpoint_.restore(Kokkos::DefaultHostExecutionSpace()).value_or(0);
    if (!checkpoint_.passed_over().empty())
      throw std::runtime_error("restore has passed over: " + checkpoint_.passed_over().front());
    require(step >= oldest, "restore has found step " + std::to_string(step) + ", though step " +
                                std::to_string(oldest) + " was there");
    if (step > 0)
      for (const Box& box : boxes_) box.verify(step);
    return step;
  }

 private:
  Checkpoint checkpoint_;
  std::vector<Box> boxes_;
};

// Three ways to read the newest checkpoint. Each returns false if the job has removed the file
// meanwhile, and throws for any other failure.

bool read_by_array_file(const Folder& folder, const Rank& rank) {
  const Step step = newest_step_in(folder.on_client_of(rank));
  try {
    const ArrayFile file(folder.on_client_of(rank) / file_name(step));
    require(file.get<Step>("step") == step, file_name(step) + " holds another step");
    for (const Array& array : arrays) {
      const Box whole(array, 0, 1);
      whole.read_from(file);
      whole.verify(step);
    }
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::wrong_bytes || folder.has(file_name(step))) throw;
    return false;
  }
  return true;
}

bool read_by_restore(const Folder& folder, const Rank& rank) {
  const Step oldest = folder.newest_step();
  Solver(folder, rank).restore(oldest);
  return true;
}

/// Opens the file as libhdf5 does: takes the lock, and then reads the signature.
bool read_under_flock(const Folder& folder, const Rank& rank) {
  const std::string name = file_name(newest_step_in(folder.on_client_of(rank)));
  const int fd = open((folder.on_client_of(rank) / name).c_str(), O_RDONLY);
  std::string signature(8, '\0');
  const bool has_read = fd >= 0 && flock(fd, LOCK_SH | LOCK_NB) == 0 &&
                        pread(fd, signature.data(), signature.size(), 0) >= 0;
  const int code = errno;
  if (fd >= 0) close(fd);
  if (has_read) {
    require(signature == "\x89HDF\r\n\x1a\n", name + " lacks HDF5's signature");
    return true;
  }
  if ((code == ENOENT || code == ESTALE) && !folder.has(name)) return false;
  throw std::system_error(code, std::generic_category(), "cannot open, flock and read " + name);
}

struct Reader {
  const char* name;
  bool (*read)(const Folder&, const Rank&);
};

constexpr std::array<Reader, 3> readers{{{"array-file", read_by_array_file},
                                         {"restore", read_by_restore},
                                         {"flock", read_under_flock}}};

/// Moves each rank to the other client.
std::string swapped(std::string clients) {
  for (char& client : clients) client = client == 'a' ? 'b' : 'a';
  return clients;
}

Job start(const std::string& name, const std::string& clients,
          const std::function<void(const Rank&)>& body) {
  return {name, clients, [&](const Rank& rank) {
            const Kokkos::ScopeGuard kokkos;
            body(rank);
          }};
}

class Scenarios {
 public:
  Scenarios(Folder folder, std::string clients)
      : folder_(std::move(folder)),
        clients_(std::move(clients)),
        other_client_(swapped(clients_.substr(0, 1))) {}

  bool has_failed() const { return has_failed_; }

  void save_and_restore() {
    constexpr Step last = 5;
    start("writer", clients_, [&](const Rank& rank) {
      Solver solver(folder_, rank);
      require(solver.restore(0) == 0, "a new folder has a checkpoint");
      for (Step step = 1; step <= last; ++step) {
        solver.save(step);
        if (step % 2 == 0) continue;
        solver.wait();
        solver.restore(step);
      }
    }).finish();
    expect_only_checkpoints_up_to(last);
    for (const std::string& clients : {swapped(clients_), other_client_, std::string("bab")})
      restore_on(clients, last);
    expect_only_checkpoints_up_to(last);
  }

  void end_without_wait() {
    constexpr Step last = 6;
    for (Step step = 1; step <= last; ++step) {
      const Step before = step == 1 ? 0 : folder_.newest_step();
      start("writer", step % 2 == 0 ? clients_ : swapped(clients_), [&](const Rank& rank) {
        Solver solver(folder_, rank);
        solver.restore(before);
        solver.save(step);
      }).finish();
      expect(folder_.has(file_name(step)), file_name(step) + " has not taken its name");
    }
    expect_only_checkpoints_up_to(last);
    restore_on(other_client_, last);
  }

  void read_beside_idle_job() {
    Job job = start("writer", clients_, [&](const Rank& rank) {
      Solver solver(folder_, rank);
      solver.save(1);
      solver.wait();
      rank.pause();
      solver.save(2);
      rank.pause();
      solver.wait();
    });
    for (const Step step : {1, 2}) {
      job.await_pause();
      expect(holds_within(30s, [&] { return folder_.has(file_name(step)); }),
             file_name(step) + " has not taken its name");
      for (const Reader& reader : readers) {
        Job reading = start(reader.name, other_client_, [&](const Rank& rank) {
          require(reader.read(folder_, rank), "the newest checkpoint has been removed");
        });
        expect_success([&] { reading.finish(); });
      }
      job.resume();
    }
    job.finish();
    expect_only_checkpoints_up_to(2);
  }

  void read_beside_saving_job() {
    constexpr Step saves_per_reader = 8;
    Job job = start("writer", clients_, [&](const Rank& rank) {
      Solver solver(folder_, rank);
      Step step = 1;
      solver.save(step);
      solver.wait();
      for (std::size_t turn = 0; turn < readers.size(); ++turn) {
        rank.pause();
        for (Step count = 0; count < saves_per_reader; ++count) solver.save(++step);
      }
      rank.pause();
      solver.wait();
    });
    job.await_pause();
    for (const Reader& reader : readers) {
      Job reading = start(reader.name, other_client_, [&](const Rank& rank) {
        unsigned reads = 0;
        rank.repeat_until_resumed([&] { reads += reader.read(folder_, rank) ? 1 : 0; });
        require(reads > 0, "every checkpoint was removed before it could be read");
      });
      reading.await_pause();
      job.resume();
      job.await_pause();
      expect_success([&] {
        reading.resume();
        reading.finish();
      });
    }
    job.resume();
    job.finish();
    expect_only_checkpoints_up_to(1 + readers.size() * saves_per_reader);
  }

  void refuse_second_job() {
    Job first = start("first", clients_, [&](const Rank& rank) {
      Solver solver(folder_, rank);
      solver.save(1);
      solver.wait();
      rank.pause();
      solver.save(2);
      rank.pause();
      solver.save(3);
      solver.wait();
    });
    // The second rejection also shows that the first rejected job has left the lock alone.
    for (const std::string& clients : {other_client_, swapped(clients_)}) {
      first.await_pause();
      Job second = start("second", clients, [&](const Rank& rank) {
        Solver solver(folder_, rank);
        try {
          solver.save(100);
        } catch (const Error& error) {
          if (std::string_view(error.what()).find("another job") == std::string_view::npos) throw;
          return;
        }
        throw std::runtime_error("the save was not refused");
      });
      second.finish();
      first.resume();
    }
    first.finish();
    expect_only_checkpoints_up_to(3);
    restore_on(other_client_, 3);
  }

  void restart_after_kill() {
    Job killed = start("killed", clients_, [&](const Rank& rank) {
      Solver solver(folder_, rank);
      Step step = 0;
      while (step < keep) solver.save(++step);
      solver.wait();
      rank.pause();
      while (true) solver.save(++step);
    });
    killed.await_pause();
    killed.resume();
    killed.kill_when([&] {
      return std::ranges::any_of(folder_.partial_files(), [&](const std::string& name) {
        std::error_code gone;
        return fs::file_size(folder_.on_server() / name, gone) > 0 && !gone;
      });
    });
    const Names left = folder_.partial_files();
    const Step newest = folder_.newest_step();
    require(!left.empty(), "the kill has missed the save");
    require(newest >= keep, "the kill has cost a durable checkpoint");

    Job next = start("next", swapped(clients_), [&](const Rank& rank) {
      Solver solver(folder_, rank);
      solver.save(solver.restore(newest) + 1);
      solver.wait();
      rank.pause();
    });
    next.await_pause();
    for (const std::string& name : left)
      expect(!folder_.has(name), "the first save has not removed the killed job's " + name);
    expect(folder_.has(lock_name), std::string("a job has the folder, but no ") + lock_name);
    next.resume();
    next.finish();
    expect_only_checkpoints_up_to(newest + 1);
    restore_on(clients_.substr(0, 1), newest + 1);
  }

  void kill_with_data_files() {
    std::minstd_rand rng(1);
    for (int kills = 0; kills < 5; ++kills) {
      const Step newest = kills == 0 ? 0 : folder_.newest_step();
      Job killed =
          start("killed", kills % 2 == 0 ? clients_ : swapped(clients_), [&](const Rank& rank) {
            Solver solver(folder_, rank, Files::per_host);
            Step step = solver.restore(newest);
            solver.save(++step);
            rank.pause();
            while (true) solver.save(++step);
          });
      killed.await_pause();
      killed.resume();
      std::this_thread::sleep_for(std::chrono::milliseconds(rng() % 1500));
      killed.kill_when([] { return true; });
    }
    // Once the checkpoints with data files are outdated, no file of theirs or of a killed job
    // remains.
    const Step newest = folder_.newest_step();
    require(newest > 0, "no save has ended");
    start("next", other_client_, [&](const Rank& rank) {
      Solver solver(folder_, rank);
      for (Step step = solver.restore(newest); step < newest + keep;) solver.save(++step);
      solver.wait();
    }).finish();
    expect_only_checkpoints_up_to(newest + keep);
  }

 private:
  /// Unlike `require`, lets the scenario go on.
  void expect(bool holds, const std::string& failure) {
    if (holds) return;
    std::cerr << failure + '\n';
    has_failed_ = true;
  }

  void expect_success(const std::function<void()>& work) try {
    work();
  } catch (const std::exception& error) {
    expect(false, error.what());
  }

  void expect_only_checkpoints_up_to(Step last) {
    Names wanted;
    for (Step step = last - keep + 1; step <= last; ++step) wanted.insert(file_name(step));
    // An NFS client renames a removed file that is still open to .nfsXXXX, and deletes it later.
    const bool is_clean = holds_within(2s, [&] { return names_in(folder_.on_server()) == wanted; });
    expect(is_clean, "the folder holds" + joined(names_in(folder_.on_server())) + " instead of" +
                         joined(wanted));
  }

  void restore_on(const std::string& clients, Step step) const {
    start("restorer", clients, [&](const Rank& rank) {
      require(Solver(folder_, rank).restore(step) == step, "restore has found a later step");
    }).finish();
  }

  Folder folder_;
  std::string clients_;
  /// The client that rank 0 is not on.
  std::string other_client_;
  bool has_failed_ = false;
};

bool passes(const std::string& scenario, const std::string& clients) {
  const std::map<std::string, void (Scenarios::*)()> by_name{
      {"restore", &Scenarios::save_and_restore},
      {"no-wait", &Scenarios::end_without_wait},
      {"idle-job", &Scenarios::read_beside_idle_job},
      {"saving-job", &Scenarios::read_beside_saving_job},
      {"second-job", &Scenarios::refuse_second_job},
      {"kill", &Scenarios::restart_after_kill},
      {"kill-per-host", &Scenarios::kill_with_data_files}};
  require(by_name.contains(scenario), "there is no scenario '" + scenario + "'");
  Scenarios scenarios({scenario + '-' + clients}, clients);
  (scenarios.*by_name.at(scenario))();
  return !scenarios.has_failed();
}

}  // namespace
}  // namespace sluice::nfs_test

int main(int argc, char** argv) try {
  sluice::nfs_test::require(argc == 3, "usage: sluice_on_nfs SCENARIO CLIENTS");
  return sluice::nfs_test::passes(argv[1], argv[2]) ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
