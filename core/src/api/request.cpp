#include <sluice/request.hpp>

#include <algorithm>
#include <exception>

#include "base/fail.hpp"
#include "schedule/job.hpp"

namespace sluice {
namespace {

void await_in_trace(detail::Job& job) {
  const detail::TracedPause pause(job.number_in_trace());
  job.wait();
}

}  // namespace

Request& Request::operator=(Request&& other) noexcept {
  if (this == &other) return *this;
  drain();
  job_ = std::move(other.job_);
  owners_ = std::move(other.owners_);
  conclusion_ = std::move(other.conclusion_);
  waited_ = other.waited_;
  return *this;
}

Request::~Request() { drain(); }

bool Request::test() const {
  if (!job_ || job_->has_ended() || job_->is_inherited()) return true;
  job_->poll();
  return job_->has_ended();
}

bool Request::test_for(std::chrono::nanoseconds timeout) const {
  if (timeout.count() > 0 && !test()) {
    detail::TracedPause pause(job_->number_in_trace());
    job_->wait(timeout);
    if (!job_->has_ended()) pause.has_timed_out = true;
  }
  return test();
}

Receipt Request::wait() {
  if (!job_) return {};
  if (job_->is_inherited() && !job_->has_ended()) {
    detail::fail(
        ErrorKind::unavailable,
        "the request was in flight when this process was forked, and goes on in the parent");
  }
  if (!waited_) await_in_trace(*job_);
  waited_ = true;
  owners_.clear();
  return conclusion_ ? conclusion_([this] { return job_->outcome(); }) : job_->outcome();
}

void Request::await_end() const {
  if (job_ && !job_->is_inherited() && !job_->has_ended()) await_in_trace(*job_);
}

void Request::cancel() const {
  if (job_ && !job_->has_ended() && !job_->is_inherited()) job_->cancel();
}

void Request::drain() noexcept {
  if (waited_ || !job_ || job_->is_inherited()) return;
  await_in_trace(*job_);
  job_->report_failure();
}

Receipt wait_all(std::span<Request> requests) {
  // Wait for the last request first. Waking up for each request would take a CPU from the workers.
  std::for_each(requests.rbegin(), requests.rend(), [](Request& last) { last.await_end(); });
  Receipt sum;
  std::exception_ptr first_failure;
  for (Request& request : requests) {
    try {
      sum += request.wait();
    } catch (...) {
      if (!first_failure) first_failure = std::current_exception();
    }
  }
  if (first_failure) std::rethrow_exception(first_failure);
  return sum;
}

void drain_requests() { detail::Job::wait_for_all(); }

}  // namespace sluice
