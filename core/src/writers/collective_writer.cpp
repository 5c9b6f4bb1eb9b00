#include "writers/collective_writer.hpp"

#include "schedule/scheduler.hpp"
#include "writers/compressed_save.hpp"

namespace sluice::detail {
namespace {

namespace fs = std::filesystem;

/// A destination that rethrows the current exception, so it must be constructed in a handler. A
/// rank that fails after the last collective writes to this, and the other ranks learn of the
/// failure as of any failed write.
class FailedFile final : public Destination {
 public:
  Storage open(std::uint64_t /*size*/) override { throw deep_copy_of(error_); }
  void publish() override {}
  [[nodiscard]] fs::path name() const override { return {}; }

 private:
  Error error_ = current_error();
};

std::unique_ptr<ArrayWrite> write_that_fails() {
  return std::make_unique<ArrayWrite>(std::make_unique<FailedFile>(), FileFrame{}, Options{});
}

void append_frame(Words& words, const FileFrame& frame) {
  append(words, {frame.size, frame.metadata.size()});
  for (const auto& [offset, bytes] : frame.metadata) {
    words.push_back(offset);
    append_text(words, bytes);
  }
}

FileFrame take_frame(WordReader& words) {
  FileFrame frame{words.next()};
  for (std::uint64_t count = words.next(); count > 0; --count) {
    const std::uint64_t offset = words.next();
    frame.metadata[offset] = words.text();
  }
  return frame;
}

}  // namespace

/// The steps of one save.
class CollectiveWriter::Saving {
 public:
  Saving(CollectiveWriter& writer, Stream stream, Save save)
      : writer_(writer), stream_(stream), save_(std::move(save)) {}

  /// Sends this rank's description to rank 0, and returns rank 0's answer. Repeats if rank 0
  /// corrects the shared faces.
  Words exchange_with_root() {
    for (;;) try {
        Words answer = group_.exchange_with_root(
            [this] { return describe(); },
            [this](auto messages, auto answers) { decide(messages, answers); });
        WordReader words(answer);
        if (words.next() != 0) return answer;
        writer_.faces_.clear();
        while (words.size() > 0) {
          const std::string name = words.text();
          writer_.faces_[name] = words.next();
        }
        drop_snapshot();
      } catch (...) {
        plan_.forget();
        if (!pending.hidden.empty()) SharedFile::remove(pending.hidden);
        drop_snapshot();
        throw;
      }
  }

  std::unique_ptr<ArrayWrite> make_write(const Words& answer) {
    save_.attributes.fresh.clear();
    for (const LocalArray& array : local_->arrays) array.added->settings->attributes.fresh.clear();
    WordReader words(answer);
    (void)words.next();
    pending.publication = save_.hooks.publication(words);
    local_->take_places(words);
    const std::uint64_t room = words.next();
    std::unique_ptr<Destination> destination = take_destination(words);
    auto write =
        std::make_unique<ArrayWrite>(std::move(destination), std::move(frame_), settings_.transfer);
    write->follow(std::move(encoded_));
    for (const LocalBox& box : local_->boxes) {
      if (box.stored.chunk_extents) continue;
      box.encoded ? write->add_encoded(box.array->spec, box.stored, box.view, *box.encoded)
                  : write->add(box.array->spec, box.stored, box.view, box.conversion);
    }
    if (!streams_chunks()) {
      compressed_->add_to(*write, local_->boxes, room);
      return write;
    }
    compressed_->stream_to(
        *write, local_->boxes,
        [plan = writer_.plan_, size = pending.size](FileFrame& frame, const Words& chunks) {
          WordReader messages(chunks);
          (void)messages.next();
          plan->take_chunks(0, messages, 0);
          finish_hdf5({&frame, 1}, plan->layout);
          *size = frame.size;
        });
    return write;
  }

  /// Waits for this snapshot's copies, which must not overlap with those of the next snapshot.
  void drop_snapshot() {
    encoded_.reset();
    if (stream_.backend != Backend::host && settings_.snapshot != Snapshot::none)
      release_on(Device::of(stream_), [&](Runtime&) { wait_for(stream_); });
  }

  Pending pending{nullptr, {}};

 private:
  [[nodiscard]] bool is_shared() const {
    return group_.size() > 1 || settings_.files == Files::per_host;
  }
  /// Whether to compress on the fly. A single writer without a snapshot needs the chunks' sizes
  /// only at the end.
  [[nodiscard]] bool streams_chunks() const {
    return !is_shared() && settings_.snapshot == Snapshot::none && !compressed_->is_empty();
  }

  Words describe() {
    pending = {&save_.hooks, save_.file};
    local_.emplace(save_.hooks.arrays(), writer_.faces_, group_, stream_);
    const bool has_snapshot = settings_.snapshot != Snapshot::none;
    compressed_.emplace(local_->boxes, settings_.transfer);
    if (!streams_chunks())
      compressed_->compress(stream_, has_snapshot ? &writer_.chunk_snapshot_ : nullptr);
    // Start the snapshot now, so that the GPU copies while the file is laid out.
    if (has_snapshot) encoded_ = writer_.snapshot_.take(stream_, local_->boxes);
    Words words;
    append_text(words, save_.file.filename().native());
    append_list(words, local_->shapes);
    words.insert(words.end(), local_->facts.begin(), local_->facts.end());
    append_fresh(words, save_.attributes, group_);
    streams_chunks() ? words.push_back(0) : compressed_->append_chunks(words);
    return words;
  }

  // The remaining functions run only on rank 0, except for `take_destination`.

  void decide(std::span<const Words> questions, std::span<Words> answers) {
    std::vector<WordReader> messages(questions.begin(), questions.end());
    const std::string name = save_.file.filename();
    for (std::size_t rank = 0; rank < messages.size(); ++rank) {
      const std::string other = messages[rank].text();
      if (other == name) continue;
      fail(ErrorKind::invalid_argument,
           "rank 0 writes {}, but rank {} writes {}; all ranks must give the same name and step",
           in_quotes(name), rank, in_quotes(other));
    }
    if (!plan_.join(*local_, messages, writer_.faces_,
                    [&](auto arrays) { save_.hooks.arrange(arrays); })) {
      Words again{0};
      for (const auto& [array, axes] : writer_.faces_) {
        append_text(again, array);
        again.push_back(axes.to_ulong());
      }
      return (void)std::ranges::fill(answers, again);
    }
    CollectivePlan::require_same_values(*local_, save_.attributes.values, messages);
    std::ranges::fill(answers, Words{1});
    save_.hooks.plan(plan_.layout, answers);
    if (is_shared()) create_shared_file();
    std::vector<FileFrame> frames;
    const std::vector<std::uint64_t> rooms = lay_files_out(messages, frames);
    for (unsigned rank = 0; rank < answers.size(); ++rank) {
      plan_.append_places(rank, answers[rank]);
      answers[rank].push_back(rooms[rank]);
    }
    if (is_shared()) append_files(frames, answers);
    *pending.size = frames.front().size;
    (frames.size() > 1 ? main_frame_.emplace() : frame_) = std::move(frames.front());
  }

  void create_shared_file() {
    FileLayout& layout = plan_.layout;
    const std::string token = SharedFile::fresh_token();
    pending.hidden = save_.file.parent_path() / (save_.hooks.hidden_prefix() + token);
    layout.writers = {group_.size(), SharedFile::create(pending.hidden, save_.file)};
    if (settings_.files != Files::per_host) return;
    layout.writers.data_files = group_.hosts();
    layout.data_folder = SharedFile::data_folder_of(save_.file, token);
    fs::create_directory(save_.file.parent_path() / layout.data_folder);
  }

  /// Returns the file offset of each rank's compressed chunks.
  std::vector<std::uint64_t> lay_files_out(std::span<WordReader> messages,
                                           std::vector<FileFrame>& frames) {
    Attributes attributes = save_.attributes.values;
    if (save_.step) attributes.set(step_attribute, *save_.step);
    plan_.layout.is_reused = settings_.is_repeated;
    frames = lay_out(settings_.format, plan_.layout, attributes);
    std::vector<std::uint64_t> rooms;
    for (WordReader& words : messages) rooms.push_back(words.next());
    if (settings_.format != Format::hdf5) return rooms;
    rooms = place_chunks(frames, plan_.layout, rooms);
    if (streams_chunks()) return rooms;
    for (unsigned rank = 0; rank < messages.size(); ++rank) {
      if (messages[rank].size() > 0) plan_.take_chunks(rank, messages[rank], rooms[rank]);
    }
    finish_hdf5(frames, plan_.layout);
    return rooms;
  }

  /// The first rank of each machine writes the frame of its data file.
  void append_files(std::span<FileFrame> frames, std::span<Words> answers) const {
    const FileLayout& layout = plan_.layout;
    const std::string hidden = pending.hidden.filename();
    for (unsigned rank = 0; rank < answers.size(); ++rank) {
      const unsigned file = layout.writers.file_of(rank);
      append_text(answers[rank], hidden);
      append_text(answers[rank], file > 0 ? data_file_name(layout.data_folder, file) : "");
      if (file > 0) append_frame(answers[rank], std::exchange(frames[file], {}));
    }
  }

  std::unique_ptr<Destination> take_destination(WordReader& words) {
    if (words.size() == 0) {
      if (!save_.created)
        save_.created = std::make_unique<SingleWriterFile>(save_.file, Links::replace);
      save_.created->publication = pending.publication;
      return std::move(save_.created);
    }
    const fs::path hidden = save_.file.parent_path() / words.text();
    const std::string data_file = words.text();
    if (!data_file.empty()) frame_ = take_frame(words);
    return std::make_unique<SharedFile>(
        SharedFile::Part{save_.file, hidden, data_file, group_.rank(), group_.size(),
                         std::move(main_frame_)},
        pending.publication);
  }

  CollectiveWriter& writer_;
  const Settings& settings_ = writer_.settings_;
  const RankGroup& group_ = writer_.group_;
  CollectivePlan& plan_ = *writer_.plan_;
  Stream stream_;
  Save save_;
  std::optional<LocalPart> local_;
  std::optional<CompressedSave> compressed_;
  std::unique_ptr<EncodedArrays> encoded_;
  /// The frame of the file that receives this rank's values, if this rank writes that frame.
  FileFrame frame_;
  std::optional<FileFrame> main_frame_;
};

CollectiveWriter::CollectiveWriter(Ranks ranks, const Settings& settings,
                                   const std::function<void()>& prepare)
    : settings_(settings), group_(std::move(ranks), prepare) {}

std::unique_ptr<ArrayWrite> CollectiveWriter::prepare(Stream stream, Save save) {
  Saving saving(*this, stream, std::move(save));
  const Words answer = saving.exchange_with_root();
  std::unique_ptr<ArrayWrite> write;
  try {
    write = saving.make_write(answer);
  } catch (...) {
    saving.drop_snapshot();
    write = write_that_fails();
  }
  pending_ = std::move(saving.pending);
  return write;
}

Request CollectiveWriter::submit(Stream stream, std::unique_ptr<ArrayWrite> write) const try {
  return Request(schedule(stream, std::move(write)));
} catch (...) {
  if (group_.size() == 1) throw;
  return Request(schedule(Stream{}, write_that_fails()));
}

Receipt CollectiveWriter::conclude(Call call, const std::function<Receipt()>& outcome) {
  RankGroup::Outcome own;
  Receipt receipt;
  try {
    receipt = outcome();
    own.has_named_file = pending_->publication->has_named_file;
  } catch (...) {
    own.failure = current_error();
  }
  // If the ranks are in different calls, this throws, and the save stays pending.
  const RankGroup::Outcome all = group_.enter(call, own);
  const Pending done = *std::exchange(pending_, std::nullopt);
  if (!all.failure && all.has_named_file) {
    if (group_.is_root()) done.hooks->note_saved(*done.size, plan_->layout.data_folder);
    return receipt;
  }
  if (!done.hidden.empty()) SharedFile::remove(done.hidden);
  if (all.failure) throw deep_copy_of(*all.failure);
  fail(ErrorKind::io,
       "no rank has given {} its name; all must see the same folder, and no other job may write "
       "that file",
       done.file.string());
}

void CollectiveWriter::begin(Call call) {
  if (!pending_) return (void)group_.enter(call, {});
  saved_ = {};
  saved_ = conclude(call, [this] { return request_.wait(); });
}

void CollectiveWriter::start(Stream stream, Save save) {
  std::unique_ptr<ArrayWrite> write = prepare(stream, std::move(save));
  try {
    request_ = submit(stream, std::move(write));
  } catch (...) {
    if (!pending_->hidden.empty()) SharedFile::remove(pending_->hidden);
    pending_.reset();
    throw;
  }
  if (settings_.snapshot == Snapshot::none) (void)wait();
}

Receipt CollectiveWriter::wait() {
  if (pending_) begin(Call::wait);
  return saved_;
}

}  // namespace sluice::detail
