#include "plan/tuning.hpp"

#include "plan/thresholds.hpp"
#include "storage/lookup_mapping.hpp"

namespace sluice::detail {
namespace {

using namespace thresholds;

template <class Number>
Number given_or(Number given, std::size_t usual) {
  return given != 0 ? given : static_cast<Number>(usual);
}

void tune_cached_write(Step& step, const Options& options, Facts& facts) {
  // The file's lock serializes writes to one file, so more threads than files would only wait.
  step.threads = given_or(options.threads, facts.drive.width);
  const bool is_alone = step.threads == 1 && step.executor == Executor::cpu_copy;
  step.piece = given_or(options.piece, is_alone ? longest_write_call : write_piece);
  step.depth = given_or(options.depth, write_depth);
}

void choose_stores(Step& step, const Transfer& transfer, Facts& facts, bool are_cpus_busy) {
  const std::uint64_t following = transfer.bytes_to_follow + facts.bytes_to_follow();
  const bool is_short = step.part.size + following <= largest_short_read;
  const std::uint64_t tail =
      is_short ? step.part.size : evicted_tail - std::min(following, evicted_tail);
  const std::uint64_t sharing =
      are_cpus_busy ? facts.cpus()
                    : std::min<std::uint64_t>(step.threads, divide_up(step.part.size, step.piece));
  const std::size_t shortest = is_short ? shortest_range_that_streams : largest_lookup + 1;
  if (step.is_from_mapping() && transfer.segments.mean_range(step.part) >= shortest) {
    step.streaming =
        sharing <= most_threads_that_stream ? Streaming::also_while_gpu_waits : Streaming::in_tail;
  }
  if (step.streaming != Streaming::never || sharing >= fewest_threads_that_demote)
    step.evicted_tail = tail;
}

void tune_cached_read(Step& step, const Transfer& transfer, Facts& facts) {
  const Options& options = transfer.options;
  const std::size_t size = step.part.size;
  if (size <= smallest_copy_piece && options.piece == 0) {
    step.piece = size;
    return;
  }
  const bool are_cpus_busy = facts.are_cpus_busy();
  // Threads that share a request wait for each other at its end. That time is wasted if there are
  // enough requests to give each thread its own.
  const bool stays_alone =
      are_cpus_busy && (size <= lone_piece || (size <= largest_for_one_thread &&
                                               facts.bytes_to_follow() >= size * facts.cpus()));
  step.threads = given_or(options.threads, stays_alone ? 1 : facts.cpus());
  step.piece = given_or(
      options.piece,
      stays_alone ? std::min(size, lone_piece)
                  : copy_piece(size, step.threads, step.access == AccessMethod::own_mapping));
  // Pieces that consist of whole rows need fewer copies.
  if (const StridedLayout* rows = transfer.segments.places.rows;
      rows != nullptr && rows->element_bytes < step.piece)
    step.piece = round_down(step.piece, rows->element_bytes);
  step.depth = given_or(options.depth, divide_up(staged_in_flight, step.threads * step.piece));
  if (transfer.feeds_device()) choose_stores(step, transfer, facts, are_cpus_busy);
}

// A drive needs many commands in flight, which one thread can supply. The software controller needs
// many threads.
void tune_queued(Step& step, const Transfer& transfer, Facts& facts) {
  const DriveTraits& drive = facts.drive;
  const bool wants_cpus = drive.served_by_cpu && transfer.reads() && step.part.size > queue_piece;
  step.threads = given_or(transfer.options.threads, wants_cpus ? facts.cpus() : 1);
  step.depth = given_or(transfer.options.depth,
                        drive.served_by_cpu
                            ? emulated_depth * drive.width
                            : std::max(queue_depth, queue_depth_for_each_drive * drive.width));
  step.piece = given_or(transfer.options.piece, queue_piece);
}

}  // namespace

void tune(Step& step, const Transfer& transfer, Facts& facts, std::size_t unit) {
  const Options& options = transfer.options;
  const Segments& segments = transfer.segments;
  switch (step.executor) {
    case Executor::plain:
      step.piece = segments.is_one_range(step.part) && segments.is_one_place(step.part)
                       ? step.part.size
                       : plain_piece;
      break;
    case Executor::cpu_copy:
    case Executor::queued:
    case Executor::staged:
      step.access == AccessMethod::queue ? tune_queued(step, transfer, facts)
      : transfer.reads()                 ? tune_cached_read(step, transfer, facts)
                                         : tune_cached_write(step, options, facts);
      step.is_scattered = !segments.places.list.empty() && step.threads > 1 &&
                          step.part.size >= smallest_worth_scatter_pumps &&
                          segments.mean_place(step.part) <= largest_scattered_place;
      break;
    case Executor::device_copy: step.piece = given_or(options.piece, pinned_window); break;
    case Executor::vendor:
      step.threads = given_or(options.threads, facts.cpus());
      step.piece = given_or(options.piece, vendor_piece(step.part.size, step.threads));
      break;
    case Executor::each_range:
      // Large ranges run one after another, each with its own full set of threads.
      if (segments.mean_range(step.part) < smallest_worth_bypassing)
        step.threads = given_or(options.threads, facts.cpus());
      break;
  }
  // `unit` is a power of two. A division would be a large share of a small request's planning time.
  step.piece = (step.piece + unit - 1) & ~(unit - 1);
}

}  // namespace sluice::detail
