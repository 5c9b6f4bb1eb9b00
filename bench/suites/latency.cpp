// The `latency` suite: single reads, with a given number of them in flight from one thread.

#include <sluice/transfer.hpp>

#include "base/backoff.hpp"
#include "base/fail.hpp"
#include "base/workers.hpp"
#include "drive/nvme_drive.hpp"
#include "storage/storage_state.hpp"
#include "suites/scattered_trial.hpp"
#include "suites/suites.hpp"

namespace sluice::bench {
namespace {

class LatencyTrial : public ScatteredTrial {
 public:
  LatencyTrial(const Case& point, RegistrationMode registration_mode)
      : ScatteredTrial(point, registration_mode, usual_places(point)),
        depth_(point.options.depth),
        request_in_(depth_),
        started_(depth_) {
    if (depth_ > most_in_flight()) {
      detail::fail(ErrorKind::unavailable,
                   "on this path and target at most {} requests can be kept in flight",
                   most_in_flight());
    }
    warm_up();
  }

  Receipt run(std::uint64_t requests) final {
    if (depth_ == 1) return run_blocking(requests);
    return case_.options.path == Path::direct ? run_on_one_queue(requests)
                                              : run_asynchronous(requests);
  }

 private:
  [[nodiscard]] std::uint64_t most_in_flight() const {
    const std::uint64_t by_pass = std::max<std::uint64_t>(most_requests_per_pass() / 4, 1);
    if (case_.options.path != Path::direct)
      return std::min<std::uint64_t>(by_pass, detail::most_tasks);
    const auto* drive =
        dynamic_cast<detail::NvmeDrive*>(storage_.state()->volume.first_share({}).drive);
    if (drive == nullptr) return by_pass;
    return std::min<std::uint64_t>(by_pass, drive->controller().identity().max_queue_entries - 1);
  }

  /// Keeps `depth_` requests in flight. `start(slot, request)` submits one. `finish()` blocks until
  /// one completes, and returns its slot.
  template <class Start, class Finish>
  void keep_in_flight(std::uint64_t requests, const Start& start, const Finish& finish) {
    std::uint64_t next = 0;
    const auto begin = [&](unsigned slot) {
      request_in_[slot] = next;
      started_[slot] = Clock::now();
      start(slot, next++);
    };
    for (unsigned slot = 0; slot < depth_ && next < requests; ++slot) begin(slot);
    for (std::uint64_t done = 0; done < requests; ++done) {
      const unsigned slot = finish();
      latencies_[request_in_[slot]] = Clock::now() - started_[slot];
      if (next < requests) begin(slot);
    }
  }

  Receipt run_blocking(std::uint64_t requests) {
    Receipt receipt;
    keep_in_flight(
        requests, [&](unsigned, std::uint64_t request) { receipt += read_one(request); },
        [] { return 0U; });
    return receipt;
  }

  /// Uses one internal queue from one thread, so that `depth` is the drive's own queue depth. No
  /// public call can time each command in this way.
  Receipt run_on_one_queue(std::uint64_t requests) {
    const detail::Volume& volume = storage_.state()->volume;
    if (case_.size % volume.queue_alignment(Direction::read).block != 0) {
      detail::fail(ErrorKind::unavailable, "a queue takes whole blocks only");
    }
    const auto held = storage_.state()->registered_buffer(memory_->span(0, requests * case_.size));
    if (!held && volume.traits().needs_mapping) {
      detail::fail(ErrorKind::unavailable, "a controller's queue needs its memory registered");
    }
    detail::PreparedBuffer* prepared = held ? held->prepared.get() : nullptr;
    const auto queue = volume.open_queue(depth_, prepared);
    keep_in_flight(
        requests,
        [&](unsigned slot, std::uint64_t request) {
          queue->push(slot, {Direction::read, memory_->data() + request * case_.size, case_.size,
                             offsets_[request]});
        },
        [&] { return queue->wait(); });
    const auto receipt_of = [&](Extent range) {
      return volume.receipt(Direction::read, range, detail::IoMode::queued_in_place, prepared);
    };
    if (volume.has_one_route(detail::IoMode::queued_in_place))
      return receipt_of({0, requests * case_.size});
    Receipt sum;
    for (std::uint64_t i = 0; i < requests; ++i) sum += receipt_of({offsets_[i], case_.size});
    return sum;
  }

  Receipt run_asynchronous(std::uint64_t requests) {
    std::vector<std::optional<Request>> slots(depth_);
    Receipt receipt;
    unsigned looked_at = 0;
    keep_in_flight(
        requests,
        [&](unsigned slot, std::uint64_t request) {
          slots[slot] = read_async({}, place_of(request), storage_, offsets_[request],
                                   {.path = case_.options.path});
        },
        [&] {
          for (detail::Backoff backoff;; backoff.pause()) {
            for (unsigned tried = 0; tried < depth_; ++tried) {
              std::optional<Request>& request = slots[looked_at = (looked_at + 1) % depth_];
              if (!request || !request->test()) continue;
              receipt += request->wait();
              request.reset();
              return looked_at;
            }
          }
        });
    return receipt;
  }

  unsigned depth_;
  std::vector<std::uint64_t> request_in_;
  std::vector<Clock::time_point> started_;
};

}  // namespace

void plan_latency(Plan& plan) {
  const Axes axes{.caches = {all_caches.begin(), all_caches.end()},
                  .size = small_size,
                  .callers = Callers::depth};
  plan.for_each_case("latency", axes, [&](const Case& point) {
    for (const RegistrationMode registration_mode :
         scattered_registration_modes(plan.sweep(), point)) {
      plan.add({point.with_registration(point.name("latency"), registration_mode),
                point.group(Direction::read), [point, registration_mode] {
                  return std::make_unique<LatencyTrial>(point, registration_mode);
                }});
    }
  });
}

}  // namespace sluice::bench
