#include <sluice/array_file.hpp>

#include <sluice/buffer.hpp>

#include "arrays/array_read.hpp"
#include "arrays/view_matching.hpp"
#include "formats/formats.hpp"
#include "schedule/enqueue.hpp"
#include "schedule/scheduler.hpp"

namespace sluice {
namespace detail {

struct OpenArrays {
  [[nodiscard]] const ArrayMap& arrays() const {
    return *translate_exceptions([&] { return &contents->arrays(); });
  }
  [[nodiscard]] std::shared_ptr<const ArrayDescription> find(const std::string& wanted) const {
    return translate_exceptions([&] { return contents->find(wanted); });
  }

  std::string name;
  Contents contents;
};

std::vector<std::uint64_t> extents_to_hold(const StoredArray& source, ValueType type,
                                           unsigned rank) {
  const ArrayDescription& array = *source.description();
  array.require_readable(source.is_converted());
  require_type_and_rank(source, type, rank);
  std::vector<std::uint64_t> extents = source.shape();
  // A start that is out of range is not checked here; the read rejects it later.
  for (std::size_t axis = 0; source.start() && axis < rank; ++axis) {
    const bool is_given = source.start()->size() == rank;
    extents[axis] -= std::min(extents[axis], is_given ? (*source.start())[axis] : extents[axis]);
  }
  if (rank > 0) extents.back() /= type_info_of(type).values_per_element();
  return extents;
}

namespace {

/// Throws if two destinations overlap. Strided Views may interleave, so only the first and last
/// element of such a View are compared.
void require_disjoint(std::span<const ArrayPart> parts) {
  if (parts.size() < 2) return;
  std::vector<std::pair<Extent, const StoredArray*>> ranges;
  for (const auto& [memory, source] : parts) {
    const std::uint64_t first = address_of(memory.data());
    const std::uint64_t reach = memory.layout().reach();
    const std::uint64_t size = reach > memory.bytes() ? memory.layout().element_bytes : reach;
    if (size > 0) ranges.emplace_back(Extent{first, size}, &source);
    if (size < reach) ranges.emplace_back(Extent{first + reach - size, size}, &source);
  }
  std::ranges::sort(ranges, {}, [](const auto& one) { return one.first.offset; });
  const auto found = std::ranges::adjacent_find(ranges, [](const auto& one, const auto& next) {
    return next.first.offset < one.first.end();
  });
  if (found == ranges.end()) return;
  fail(ErrorKind::invalid_argument, "the destinations of {} and {} share their memory",
       in_quotes(found[0].second->name()), in_quotes(found[1].second->name()));
}

Request start_reads(Order order, Stream stream, std::span<const ArrayPart> parts,
                    const Options& options) {
  return translate_exceptions([&] {
    require_disjoint(parts);
    auto read = std::make_unique<ArrayRead>(parts, options, order);
    const auto start = [&]() -> std::shared_ptr<Job> {
      if (read->needs_decoder()) return run_in_order(order, stream, std::move(read));
      if (order == Order::after_stream) return schedule(stream, std::move(read));
      if (auto transfer = read->take_plain_transfer()) return enqueue(stream, std::move(transfer));
      return enqueue(stream, std::move(read));
    };
    Request request(start());
    const void* kept = nullptr;
    for (const auto& [memory, source] : parts) {
      request.keep_alive(source.description());
      auto buffer = buffer_around({memory.data(), memory.layout().reach(), memory.space()});
      if (buffer && buffer.get() != std::exchange(kept, buffer.get()))
        request.keep_alive(std::move(buffer));
    }
    return request;
  });
}

}  // namespace
}  // namespace detail

Receipt read(const ArraySpan& destination, const StoredArray& source, const Options& options) {
  detail::wait_for(detail::memory_of(destination).device);
  return read(Stream{}, destination, source, options);
}

Receipt read(Stream after, const ArraySpan& destination, const StoredArray& source,
             const Options& options) {
  const ArrayPart part{destination, source};
  return read_arrays(after, {&part, 1}, options);
}

Request read_async(Stream after, const ArraySpan& destination, const StoredArray& source,
                   const Options& options) {
  const ArrayPart part{destination, source};
  return read_arrays_async(after, {&part, 1}, options);
}

Request enqueue_read(Stream stream, const ArraySpan& destination, const StoredArray& source,
                     const Options& options) {
  const ArrayPart part{destination, source};
  return detail::start_reads(detail::Order::in_stream, stream, {&part, 1}, options);
}

Receipt read_arrays(Stream after, std::span<const ArrayPart> parts, const Options& options) {
  return detail::translate_exceptions([&] {
    detail::require_disjoint(parts);
    detail::ArrayRead read(parts, options);
    detail::wait_for(after);
    return read.run();
  });
}

Request read_arrays_async(Stream after, std::span<const ArrayPart> parts, const Options& options) {
  return detail::start_reads(detail::Order::after_stream, after, parts, options);
}

const std::string& StoredArray::name() const { return description_->name; }
const std::vector<std::uint64_t>& StoredArray::shape() const {
  return fixed_axes_.empty() ? description_->shape : free_shape_;
}
const std::string& StoredArray::type_name() const { return description_->type_name; }

ValueType StoredArray::type() const {
  description_->require_readable(is_converted_);
  return description_->type;
}

std::uint64_t StoredArray::bytes() const {
  const detail::TypeInfo& facts = detail::type_info_of(type());
  return detail::product(detail::padded(shape(), 1)) * facts.element_bytes /
         facts.values_per_element();
}

std::optional<std::string> StoredArray::why_unreadable() const try {
  description_->require_readable(is_converted_);
  return std::nullopt;
} catch (const Error& error) {
  return error.what();
}

bool StoredArray::is_checksummed() const {
  return is_checked_ && (description_->is_verified_by_decoder || description_->has_checksums());
}

const std::shared_ptr<const detail::ArrayDescription>& StoredArray::description() const {
  return description_->complete
             ? *detail::translate_exceptions([&] { return &description_->complete(); })
             : description_;
}

std::optional<ValueType> StoredArray::unpacked_type() const {
  const auto& packing = description_->packing;
  if (!packing) return std::nullopt;
  return packing->is_single ? ValueType::float32 : ValueType::float64;
}

std::vector<std::string> StoredArray::dimensions() const {
  std::vector<std::string> names;
  for (std::size_t axis = 0; axis < description_->shape.size(); ++axis) {
    if (!fixed_axes_.contains(axis))
      names.push_back(axis < description_->dimensions.size() ? description_->dimensions[axis] : "");
  }
  return names;
}

Attributes StoredArray::attributes() const {
  const auto& read_all = description_->read_attributes;
  return read_all ? detail::translate_exceptions(read_all) : Attributes();
}

StoredArray StoredArray::at(Indices start) const {
  StoredArray box = *this;
  box.start_ = std::move(start);
  return box;
}

StoredArray StoredArray::index(std::size_t axis, std::uint64_t index) const {
  using namespace detail;
  if (axis >= shape().size() || index >= shape()[axis]) {
    fail(ErrorKind::invalid_argument, "{} has the shape {}, and so no index {} on the axis {}",
         description_->title(), shape_text(shape()), index, axis);
  }
  if (axis + 1 == shape().size() && type_info_of(description_->type).values_per_element() > 1)
    fail(ErrorKind::invalid_argument, "a box of {} must take whole bytes", description_->title());
  if (start_ && start_->size() > axis && (*start_)[axis] != 0) {
    fail(ErrorKind::invalid_argument,
         "at() has given {} a start on the axis {} already; call index() first",
         description_->title(), axis);
  }
  const auto place = static_cast<std::ptrdiff_t>(axis);
  StoredArray slice = *this;
  slice.free_shape_ = shape();
  slice.free_shape_.erase(slice.free_shape_.begin() + place);
  if (start_ && start_->size() > axis) slice.start_->erase(slice.start_->begin() + place);
  for (const auto& fixed : fixed_axes_) axis += fixed.first <= axis ? 1 : 0;
  slice.fixed_axes_.emplace(axis, index);
  return slice;
}

StoredArray StoredArray::converted() const {
  StoredArray same = *this;
  same.is_converted_ = true;
  return same;
}

StoredArray StoredArray::unchecked() const {
  StoredArray same = *this;
  same.is_checked_ = false;
  return same;
}

ArrayFile::ArrayFile(const std::string& name, const OpenOptions& options)
    : open_(detail::translate_exceptions([&] {
        return std::make_shared<const detail::OpenArrays>(
            detail::OpenArrays{name, detail::describe(name, options)});
      })) {}

ArrayFile::ArrayFile(std::shared_ptr<const detail::FileContents> contents, const std::string& name)
    : open_(std::make_shared<const detail::OpenArrays>(
          detail::OpenArrays{name, std::move(contents)})) {}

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
               detail::in_quotes(name), detail::quoted_keys(open_->arrays()));
}

StoredArray ArrayFile::only_array() const {
  if (open_->arrays().size() == 1) return arrays().front();
  detail::fail(ErrorKind::invalid_argument, "name the array to take from {}; it has {}",
               open_->name, detail::quoted_keys(open_->arrays()));
}

const Attributes& ArrayFile::attributes() const {
  return *detail::translate_exceptions([&] { return &open_->contents->attributes(); });
}

}  // namespace sluice
