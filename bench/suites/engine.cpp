// The `engine` suite: commands with no data, through one ring on one thread. Each round submits
// `depth` of them together, and reaps them all.

#include <liburing.h>

#include <algorithm>

#include "base/fail.hpp"
#include "drive/nvme_drive.hpp"
#include "nvme/software/software_controller.hpp"
#include "storage/storage_state.hpp"
#include "suites/suites.hpp"

namespace sluice::bench {
namespace {

namespace nvme = detail::nvme;

/// Counts the completions that report success, which must be all of them.
class CommandTrial : public Trial {
 public:
  explicit CommandTrial(unsigned depth) : depth_(depth) {}

  [[nodiscard]] std::uint64_t most_requests_per_pass() const override {
    return std::uint64_t{depth_} * 4096;
  }
  void prepare(std::uint64_t /*requests*/) override { succeeded_ = 0; }

  Receipt run(std::uint64_t requests) final {
    for (std::uint64_t sent = 0; sent < requests; sent += depth_) {
      succeeded_ +=
          run_round(static_cast<unsigned>(std::min<std::uint64_t>(depth_, requests - sent)));
    }
    return {};
  }

  void check(const Pass& pass) override {
    if (succeeded_ == pass.requests) return;
    detail::fail(ErrorKind::io, "only {} of {} commands succeeded", succeeded_, pass.requests);
  }

 private:
  virtual unsigned run_round(unsigned commands) = 0;

  unsigned depth_;
  std::uint64_t succeeded_ = 0;
};

/// Sluice's NVMe queue engine. The command is Flush, which does no work while nothing is written.
class EngineTrial : public CommandTrial {
 public:
  EngineTrial(const Storage& storage, unsigned depth)
      : CommandTrial(depth),
        storage_(storage),
        target_(dynamic_cast<detail::NvmeDrive&>(*storage.state()->volume.drives().front())),
        software_(dynamic_cast<nvme::SoftwareController*>(&target_.controller().transport())),
        queue_(target_.controller(), depth) {
    if (queue_->engine().capacity() < depth) {
      detail::fail(ErrorKind::unavailable, "the controller's queues hold only {} commands",
                   queue_->engine().capacity());
    }
  }

  void check(const Pass& pass) override {
    CommandTrial::check(pass);
    sent_ += pass.requests;
    if (software_ != nullptr && software_->io_commands_served() != sent_) {
      detail::fail(ErrorKind::io, "the controller answered {} of {} commands",
                   software_->io_commands_served(), sent_);
    }
  }

 private:
  unsigned run_round(unsigned commands) override {
    const std::uint32_t namespace_id = target_.namespace_id();
    queue_->engine().batch([&](nvme::QueuePair& ring) {
      for (unsigned i = 0; i < commands; ++i)
        ring.prepare(static_cast<std::uint8_t>(nvme::IoOpcode::flush), namespace_id);
    });
    unsigned succeeded = 0;
    queue_->wait_all(
        [&](const nvme::Completion& completion) { succeeded += completion.status() == 0 ? 1 : 0; });
    return succeeded;
  }

  Storage storage_;
  detail::NvmeDrive& target_;
  nvme::SoftwareController* software_;
  nvme::Controller::Lease queue_;
  std::uint64_t sent_ = 0;
};

/// The baseline: io_uring no-ops, with the fastest flags that this kernel supports and one system
/// call per round.
class UringTrial : public CommandTrial {
 public:
  explicit UringTrial(unsigned depth) : CommandTrial(depth) {
    int code = -io_uring_queue_init(depth, &ring_,
                                    IORING_SETUP_SINGLE_ISSUER | IORING_SETUP_DEFER_TASKRUN);
    if (code == EINVAL) code = -io_uring_queue_init(depth, &ring_, 0);
    if (code != 0) detail::fail_system(ErrorKind::unavailable, code, "io_uring cannot start");
    io_uring_register_ring_fd(&ring_);
  }
  ~UringTrial() override { io_uring_queue_exit(&ring_); }

 private:
  unsigned run_round(unsigned commands) override {
    for (unsigned i = 0; i < commands; ++i) io_uring_prep_nop(io_uring_get_sqe(&ring_));
    io_uring_submit_and_wait(&ring_, commands);
    unsigned head = 0;
    unsigned seen = 0;
    unsigned succeeded = 0;
    io_uring_cqe* completion = nullptr;
    io_uring_for_each_cqe(&ring_, head, completion) {
      ++seen;
      succeeded += completion->res == 0 ? 1 : 0;
    }
    io_uring_cq_advance(&ring_, seen);
    return succeeded;
  }

  io_uring ring_{};
};

}  // namespace

void plan_engine(Plan& plan) {
  constexpr unsigned usual_depth = 32;
  for (std::uint64_t index = 0; index < plan.targets().size(); ++index) {
    BenchTarget* target = &plan.targets()[index];
    if (!target->members().empty()) {
      plan.leave_out(RowName("engine"),
                     "it measures one ring of one controller; use --targets each");
      continue;
    }
    for (const unsigned depth : plan.depths_or(usual_depth)) {
      const Cache cache = target->has_page_cache() ? Cache::warm : Cache::cold;
      const Case point{target, index, Space::host, cache, 0, {.path = Path::direct, .depth = depth},
                       nullptr};
      const auto group = point.group(Direction::read);
      plan.add({point.name("engine"), group,
                [target, depth] {
                  return std::make_unique<EngineTrial>(target->open_as_controller(), depth);
                },
                std::string(to_string(target->has_page_cache() ? Route::emulated : Route::dma))});
      plan.add({point.name("engine", "io_uring"), group,
                [depth] { return std::make_unique<UringTrial>(depth); }});
    }
  }
}

}  // namespace sluice::bench
