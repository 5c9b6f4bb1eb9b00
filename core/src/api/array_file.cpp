#include <sluice/array_file.hpp>

#include "arrays/array_read.hpp"
#include "arrays/fit.hpp"
#include "formats/formats.hpp"
#include "schedule/enqueue.hpp"
#include "schedule/scheduler.hpp"

namespace sluice {
namespace detail {

struct OpenArrays {
  [[nodiscard]] const ArrayMap& arrays() const {
    return *with_own_errors([&] { return &contents->arrays(); });
  }
  [[nodiscard]] std::shared_ptr<const ArrayDescription> find(const std::string& wanted) const {
    return with_own_errors([&] { return contents->find(wanted); });
  }

  [[nodiscard]] std::string listing() const {
    constexpr std::size_t most_named = 8;
    std::string text;
    std::size_t named = 0;
    for (const auto& entry : arrays()) {
      if (named++ == most_named)
        return fmt::format("{} and {} more", text, arrays().size() - most_named);
      text += (named > 1 ? ", " : "") + in_quotes(entry.first);
    }
    return named > 0 ? text : "none";
  }

  std::string name;
  Contents contents;
};

std::vector<std::uint64_t> extents_to_hold(const StoredArray& source, ValueType type,
                                           unsigned rank) {
  const ArrayDescription& array = *source.description();
  array.require_readable();
  require_type_and_rank(array, array.title(), type, rank);
  std::vector<std::uint64_t> extents = array.shape;
  // A start that does not fit is left for the read to refuse.
  for (std::size_t axis = 0; source.start() && axis < rank; ++axis) {
    const bool is_given = source.start()->size() == rank;
    extents[axis] -= std::min(extents[axis], is_given ? (*source.start())[axis] : extents[axis]);
  }
  if (rank > 0) extents.back() /= facts_of(type).values_in_cell();
  return extents;
}

Receipt read_array(const TypedSpan& memory, const StoredArray& source, const Options& options) {
  const ArrayPart part{memory, source};
  return with_own_errors([&] { return ArrayRead({&part, 1}, options).run(); });
}

Request start_array_reads(Order order, Stream stream, std::span<const ArrayPart> parts,
                          const Options& options) {
  return with_own_errors([&] {
    auto read = std::make_unique<ArrayRead>(parts, options);
    const auto start = [&]() -> std::shared_ptr<Job> {
      if (order == Order::after_stream && !read->needs_decoder())
        return schedule(stream, std::move(read));
      if (auto transfer = read->take_plain_transfer()) return enqueue(stream, std::move(transfer));
      // Tiles need the GPU's runtime, which nothing that a stream waits for may call.
      auto job = make_for_this_process<Job>(std::move(read));
      Job::order_behind(job, stream, order);
      job->run_here(stream);
      return job;
    };
    Request request(start());
    for (const ArrayPart& part : parts) request.keep_alive(part.source.description());
    return request;
  });
}

}  // namespace detail

std::string_view to_string(ValueType type) { return detail::facts_of(type).name; }

const std::string& StoredArray::name() const { return description_->name; }
const std::vector<std::uint64_t>& StoredArray::shape() const { return description_->shape; }
const std::string& StoredArray::type_name() const { return description_->type_name; }

ValueType StoredArray::type() const {
  description_->require_readable();
  return description_->type;
}

std::optional<std::string> StoredArray::why_unreadable() const {
  if (!description_->refusal) return std::nullopt;
  return description_->refusal->what();
}

bool StoredArray::is_checksummed() const {
  const auto& boxes = description_->boxes;
  return is_checked_ && !boxes.empty() &&
         std::ranges::all_of(boxes, [](const auto& box) { return box.checksums.has_value(); });
}

StoredArray StoredArray::at(Indices start) const {
  StoredArray box = *this;
  box.start_ = std::move(start);
  return box;
}

StoredArray StoredArray::unchecked() const {
  StoredArray same = *this;
  same.is_checked_ = false;
  return same;
}

ArrayFile::ArrayFile(const std::string& name, const OpenOptions& options)
    : open_(detail::with_own_errors([&] {
        return std::make_shared<const detail::OpenArrays>(
            detail::OpenArrays{name, detail::describe(name, options)});
      })) {}

std::vector<StoredArray> ArrayFile::arrays() const {
  std::vector<StoredArray> all;
  for (const auto& entry : open_->arrays()) all.emplace_back(entry.second);
  return all;
}

bool ArrayFile::contains(const std::string& name) const { return open_->find(name) != nullptr; }

StoredArray ArrayFile::operator[](const std::string& name) const {
  if (auto found = open_->find(name)) return StoredArray(std::move(found));
  if (const auto stored = open_->contents->tied_to(name)) {
    detail::fail(ErrorKind::invalid_argument,
                 "{} has no array {}; its metadata ties that name to {}, but does not say to which "
                 "part of it",
                 open_->name, detail::in_quotes(name), detail::in_quotes(*stored));
  }
  detail::fail(ErrorKind::invalid_argument, "{} has no array {}; it has {}", open_->name,
               detail::in_quotes(name), open_->listing());
}

StoredArray ArrayFile::only_array() const {
  if (open_->arrays().size() == 1) return arrays().front();
  detail::fail(ErrorKind::invalid_argument, "name the array to take from {}; it has {}",
               open_->name, open_->listing());
}

const Attributes& ArrayFile::attributes() const {
  return *detail::with_own_errors([&] { return &open_->contents->attributes(); });
}

}  // namespace sluice
