#include "checkpoints/collective_restore.hpp"

#include "arrays/array_read.hpp"
#include "arrays/view_matching.hpp"
#include "formats/box_list.hpp"
#include "schedule/scheduler.hpp"
#include "writers/added_views.hpp"
#include "writers/local_part.hpp"

namespace sluice::detail {
namespace {

void require_checksums(const StoredArray& stored) {
  const ArrayDescription& array = *stored.description();
  array.require_readable();
  if (stored.is_checksummed() || array.box().count() == 0) return;
  fail(ErrorKind::invalid_argument,
       "{} has no checksums, since another program has written it; set restore_unverified to take "
       "it, or move the file out of the folder",
       array.title());
}

ArrayPart part_with(const ConstArraySpan& memory, StoredArray source) {
  // The `const_cast` is safe, since read-only spans have already been rejected.
  return {{memory.layout(), memory.type(), const_cast<void*>(memory.data()), memory.space()},
          std::move(source)};
}

/// Planning the read of a block takes about as long as moving its bytes over PCIe. So only this
/// many blocks per array are planned before any bytes move, which suffices to show that all blocks
/// match.
constexpr std::size_t first_blocks = 128;

struct LaterBlocks {
  const BlockList* blocks;
  StoredArray stored;
};

/// Appends the parts that fill a View, or its first blocks. Concatenated rows are read starting at
/// `first_row`.
void append_parts(std::vector<ArrayPart>& parts, const NamedSpan& view, const StoredArray& stored,
                  std::uint64_t first_row) {
  const auto add = [&](const ConstArraySpan& memory, StoredArray source) {
    parts.push_back(part_with(memory, std::move(source)));
  };
  const std::vector<std::uint64_t>& shape = stored.shape();
  const auto fail_for_shape = [&](const std::string& wanted) {
    fail(ErrorKind::invalid_argument, "{} has the shape {}, but {}", stored.description()->title(),
         shape_text(shape), wanted);
  };
  if (const auto* placement = std::get_if<Placement>(&view.distribution)) {
    if (placement->shape != shape) fail_for_shape("the ranks have " + shape_text(placement->shape));
    add(view.memory, stored.at(placement->start));
  } else if (const auto* blocks = std::get_if<BlockList>(&view.distribution)) {
    require_uniform_blocks(view, *blocks);
    for (std::size_t block = 0; block < blocks->numbers.size(); ++block) {
      const std::uint64_t number = blocks->numbers[block];
      if (shape.empty() || number >= shape.front())
        fail_for_shape(fmt::format("block {} is wanted", number));
      if (block < first_blocks) add(blocks->spans[block], stored.index(0, number));
    }
  } else if (distribution_kind(view) == DistributionKind::concatenated) {
    std::vector<std::uint64_t> start = spec_of("", view.memory).shape;
    if (start.front() == 0) return;
    if (shape.empty() ||
        !std::ranges::equal(std::span(start).subspan(1), std::span(shape).subspan(1)))
      fail_for_shape("a concatenated View has " + shape_text(start));
    std::ranges::fill(start, 0);
    start.front() = first_row;
    add(view.memory, stored.at(start));
  } else {
    add(view.memory, stored);
  }
}

/// Runs `first`, and then reads the remaining blocks. Each read is planned while the earlier ones
/// are in flight.
Receipt read_overlapped(std::unique_ptr<ArrayRead> first, std::span<const LaterBlocks> later,
                        const Options& options) {
  constexpr std::size_t max_blocks = 1024;
  constexpr std::size_t max_in_flight = 4;
  std::deque<Request> in_flight;
  Receipt receipt;
  const auto finish_all_but = [&](std::size_t count) {
    for (; in_flight.size() > count; in_flight.pop_front()) receipt += in_flight.front().wait();
  };
  const auto start = [&](std::unique_ptr<ArrayRead> read) {
    if (later.empty() || read->needs_decoder()) return (void)(receipt += read->run());
    in_flight.emplace_back(schedule(Stream{}, std::move(read)));
    finish_all_but(max_in_flight);
  };
  try {
    start(std::move(first));
    std::vector<ArrayPart> parts;
    std::size_t count = first_blocks;
    for (const auto& [blocks, stored] : later) {
      for (std::size_t next = first_blocks; next < blocks->spans.size(); parts.clear()) {
        count = std::min(count * 3 / 2, max_blocks);
        for (; parts.size() < count && next < blocks->spans.size(); ++next)
          parts.push_back(part_with(blocks->spans[next], stored.index(0, blocks->numbers[next])));
        start(std::make_unique<ArrayRead>(parts, options));
      }
    }
    finish_all_but(0);
    return receipt;
  } catch (...) {
    for (const Request& request : in_flight) request.cancel();
    // Ignore these requests' own errors, which would only hide the first one.
    for (Request& request : in_flight) try {
        (void)request.wait();
      } catch (const Error&) {
      }
    throw;
  }
}

/// The part of an array that one rank requests.
struct Selection {
  static void append_to(Words& words, const NamedSpan& view) {
    append_text(words, view.name);
    words.push_back(static_cast<std::uint64_t>(distribution_kind(view)));
    const std::vector<std::uint64_t> shape = spec_of("", view.memory).shape;
    if (const auto* blocks = std::get_if<BlockList>(&view.distribution)) {
      append_list(words, blocks->numbers);
    } else if (const auto* placement = std::get_if<Placement>(&view.distribution)) {
      append_list(words, placement->start);
    } else {
      append_list(words, {});
    }
    if (distribution_kind(view) == DistributionKind::concatenated) require_rows(view);
    append_list(words, shape);
  }

  explicit Selection(WordReader& words)
      : name(words.text()),
        kind(static_cast<DistributionKind>(words.next())),
        starts(words.list()),
        shape(words.list()) {}

  /// Boxes that cover at least the requested elements. A request that does not match the array is
  /// not checked here; its own rank rejects it.
  [[nodiscard]] std::vector<IndexBox> boxes_in(const ArraySpec& array,
                                               std::uint64_t first_row) const {
    const std::size_t rank = array.shape.size();
    if (kind == DistributionKind::replicated || rank == 0) return {array.box()};
    const unsigned pair = type_info_of(array.type).values_per_element();
    std::vector<IndexBox> boxes;
    const auto add_rows = [&](std::uint64_t first, std::uint64_t count) {
      IndexBox& box = boxes.emplace_back(array.box());
      box.start[max_rank - rank] = first / (rank == 1 ? pair : 1);
      box.extents[max_rank - rank] = count / (rank == 1 ? pair : 1);
    };
    if (kind == DistributionKind::concatenated) {
      add_rows(first_row, shape.front());
    } else if (kind == DistributionKind::blocks) {
      for (auto first = starts.begin(); first != starts.end();) {
        auto end = first + 1;
        while (end != starts.end() && *end == end[-1] + 1) ++end;
        add_rows(*first, static_cast<std::uint64_t>(end - first));
        first = end;
      }
    } else if (starts.size() == rank && shape.size() == rank) {
      IndexBox& box = boxes.emplace_back(IndexBox{padded(starts, 0), padded(shape, 1)});
      box.start.back() /= pair;
      box.extents.back() /= pair;
    }
    return boxes;
  }

  std::string name;
  DistributionKind kind;
  /// The block numbers, or the start of the box on each axis.
  std::span<const std::uint64_t> starts;
  std::span<const std::uint64_t> shape;
};

}  // namespace

CollectiveRestore::CollectiveRestore(const RankGroup& group, const std::filesystem::path& name,
                                     const CheckpointOptions& options,
                                     const std::function<void()>& refresh)
    : group_(group), name_(name), options_(options) {
  const Words summary = group.from_root([&] {
    file_.emplace(name);
    return group.size() > 1 ? summarize() : Words();
  });
  group.run_on_all([&] {
    if (group.is_root()) return;
    refresh();
    summary.empty() ? (void)file_.emplace(name) : take_summary(summary);
  });
}

// An array of one box is sent with its location, since a program may well read it before allocating
// the other arrays.
Words CollectiveRestore::summarize() {
  ArrayMap all;
  for (const StoredArray& stored : file_->arrays()) {
    auto copy = listable_copy(*stored.description());
    if (!copy || copy->file->path() != name_) return {};
    all.add(std::move(copy));
  }
  if (all.empty()) return {};
  listable_ = std::move(all);
  const FileVersion version = listable_.begin()->second->file->version();
  Words words{version.size, version.nanoseconds};
  append_attributes(words, file_->attributes());
  const std::size_t first = 0;
  for (const auto& [name, array] : listable_)
    append_array(words, *array, {&first, array->boxes.size() == 1 ? 1U : 0U});
  return words;
}

void CollectiveRestore::take_summary(const Words& summary) {
  WordReader words(summary);
  opened_ = open_as_described(name_, {words.next(), words.next()});
  Attributes attributes = take_attributes(words);
  // Describes arrays from the file on demand, for anything that the summary lacks.
  struct Described {
    const std::shared_ptr<const ArrayDescription>& array(const OpenFile& opened,
                                                         const std::string& name) {
      if (!file) file.emplace(opened.name());
      opened.require_unchanged();
      return arrays.try_emplace(name, (*file)[name].description()).first->second;
    }
    std::optional<ArrayFile> file;
    std::map<std::string, std::shared_ptr<const ArrayDescription>> arrays;
  };
  const auto described = std::make_shared<Described>();
  ArrayMap arrays;
  while (words.size() > 0) {
    const auto array = take_array(words, opened_);
    const auto complete = [ described, opened = opened_, name = array->name ]() -> auto& {
      return described->array(*opened, name);
    };
    array->read_attributes = [complete] { return complete()->read_attributes(); };
    if (array->boxes.empty() && array->box().count() > 0) array->complete = complete;
    arrays.add(array);
  }
  file_.emplace(contents_with(std::move(arrays), std::move(attributes)), name_);
}

void CollectiveRestore::answer(std::span<const Words> questions, std::span<Words> answers) {
  std::vector<WordReader> messages(questions.begin(), questions.end());
  const std::uint64_t count = questions.front().front();
  for (std::size_t rank = 0; rank < messages.size(); ++rank) {
    if (const std::uint64_t other = messages[rank].next(); other != count)
      fail(ErrorKind::invalid_argument, "rank 0 restores {} arrays, but rank {} restores {}", count,
           rank, other);
  }
  std::size_t read_whole = 0;
  for (std::uint64_t number = 0; number < count; ++number) {
    WordReader root_words = messages.front();
    const Selection first(root_words);
    const StoredArray stored = (*file_)[first.name];
    const auto array = listable_.empty() ? stored.description() : listable_.named(first.name);
    if (!array)
      fail(ErrorKind::invalid_argument, "{} is only a link", stored.description()->title());
    array->require_readable();
    std::uint64_t rows = 0;
    std::uint64_t wanted = 0;
    for (std::size_t rank = 0; rank < messages.size(); ++rank) {
      const Selection selection(messages[rank]);
      if (selection.name != first.name || (selection.kind == DistributionKind::concatenated) !=
                                              (first.kind == DistributionKind::concatenated)) {
        fail(ErrorKind::invalid_argument, "rank {} restores {} where rank 0 restores {}{}", rank,
             in_quotes(selection.name), in_quotes(first.name),
             selection.name == first.name ? ", and only one of them has it concatenated" : "");
      }
      answers[rank].push_back(rows);
      const bool is_sent = rank > 0 && !listable_.empty();
      std::set<std::size_t> boxes;
      for (const IndexBox& box : selection.boxes_in(*array, rows)) {
        wanted += box.count();
        if (is_sent)
          std::ranges::copy(array->boxes_intersecting(box), std::inserter(boxes, boxes.end()));
      }
      if (is_sent) append_array(answers[rank], *array, std::vector(boxes.begin(), boxes.end()));
      if (selection.kind == DistributionKind::concatenated) rows += selection.shape.front();
    }
    if (first.kind == DistributionKind::concatenated &&
        (array->shape.empty() || rows != array->shape.front())) {
      fail(ErrorKind::invalid_argument,
           "{} has the shape {}, but the rows of the concatenated Views add up to {}; size them in "
           "the function that restore() takes",
           array->title(), shape_text(array->shape), rows);
    }
    read_whole += wanted >= array->box().count() ? 1 : 0;
  }
  has_read_all_ = read_whole == count && count == file_->arrays().size();
}

Receipt CollectiveRestore::read(const std::function<std::vector<const NamedSpan*>()>& take_views) {
  std::vector<const NamedSpan*> views;
  const Words told = group_.exchange_with_root(
      [&] {
        views = take_views();
        Words words{views.size()};
        for (const NamedSpan* view : views) Selection::append_to(words, *view);
        return words;
      },
      [this](auto questions, auto answers) { answer(questions, answers); });
  // These are declared out here to keep the descriptions alive, which the read does not own.
  std::vector<ArrayPart> parts;
  std::vector<LaterBlocks> later;
  std::unique_ptr<ArrayRead> read;
  group_.run_on_all([&] {
    WordReader words(told);
    for (const NamedSpan* view : views) {
      const std::uint64_t first_row = words.next();
      const StoredArray stored =
          opened_ ? StoredArray(take_array(words, opened_)) : (*file_)[view->name];
      if (!opened_ && !options_.restore_unverified) require_checksums(stored);
      append_parts(parts, *view, stored, first_row);
      const auto* blocks = std::get_if<BlockList>(&view->distribution);
      if (blocks != nullptr && blocks->spans.size() > first_blocks)
        later.push_back({blocks, stored});
    }
    read = std::make_unique<ArrayRead>(parts, options_.transfer);
  });
  Receipt receipt;
  group_.run_on_all([&] { receipt = read_overlapped(std::move(read), later, options_.transfer); });
  return receipt;
}

}  // namespace sluice::detail
