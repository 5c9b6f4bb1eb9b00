// NumPy's archives: a ZIP file of .npy files, which are either stored as they are or deflated.
#include "base/process.hpp"
#include "formats/formats.hpp"
#include "formats/zip.hpp"

namespace sluice::detail {
namespace {

class MemberDecoder final : public Decoder {
 public:
  MemberDecoder(const ArrayDescription& array, ZipMember member, std::uint64_t start)
      : file_(array.file),
        member_(std::move(member)),
        start_(start),
        element_bytes_(array.element_bytes()) {
    // A deflated member can only be decoded from its start, so the whole array is one unit.
    chunk = array.box().extents;
    if (array.is_column_major) chunk = reversed(chunk);
  }

  void read(const IndexBox& box, std::byte* packed) const override {
    const Index steps = row_major(chunk, element_bytes_);
    std::unique_ptr<ZipReader> reader = exchange_last_reader(nullptr);
    if (!reader || reader->position() > start_ + offset_by(steps, box.start))
      reader = std::make_unique<ZipReader>(*file_, member_);
    const Index run = box.run_in(chunk);
    const std::size_t run_bytes = product(run) * element_bytes_;
    box.for_each(run, [&](const Index& first) {
      reader->read({start_ + offset_by(steps, first), run_bytes},
                   std::exchange(packed, packed + run_bytes));
    });
    if (file_->options().check && !is_verified_) {
      reader->finish([] {});
      is_verified_ = true;
    }
    if (reader->position() < member_.size) exchange_last_reader(std::move(reader));
  }

  void verify(const Progress& progress) const override {
    if (is_verified_) return;
    member_.is_deflated ? ZipReader(*file_, member_).finish(progress)
                        : verify_stored_member(*file_, member_);
    is_verified_ = true;
  }

 private:
  std::unique_ptr<ZipReader> exchange_last_reader(std::unique_ptr<ZipReader> reader) const {
    const auto lock = lock_against_fork();
    return std::exchange(last_reader_, std::move(reader));
  }

  std::shared_ptr<const OpenFile> file_;
  ZipMember member_;
  std::uint64_t start_;
  std::size_t element_bytes_;
  mutable std::atomic<bool> is_verified_ = false;
  /// The reader of the previous call, from which a read of the next row continues.
  mutable std::unique_ptr<ZipReader> last_reader_;
};

void describe_member(ArrayDescription& array, const ZipMember& member) {
  if (!member.why_unreadable.empty()) return array.refuse(member.why_unreadable);
  const OpenFile& file = *array.file;
  ZipReader reader(file, member);
  const auto read = [&](Extent range) {
    std::string bytes(std::min(range.size, member.size), '\0');
    reader.read(range, reinterpret_cast<std::byte*>(bytes.data()));
    return bytes;
  };
  if (read({0, std::min(member.size, npy_magic.size())}) != npy_magic) {
    if (member.name.ends_with(".npy")) reader.finish([] {});
    return array.leave_out("is no array");
  }
  const Extent values = describe_npy_values(array, read, array.title());
  if (array.refusal) {
    // Damage can make a header name another type, so check the CRC-32. For a large member that is
    // not worth the time.
    if (file.options().check && member.size <= 64 * mib) reader.finish([] {});
    return;
  }
  if (values.end() > member.size || (file.options().check && values.end() != member.size))
    file.fail_damaged("its member {} has another size than its header says",
                      in_quotes(member.name));
  array.decoder = std::make_shared<MemberDecoder>(array, member, values.offset);
  if (member.is_deflated) return;
  array.boxes = {array.stored_box(array.box(), member.stored.offset + values.offset)};
  array.is_verified_by_decoder = file.options().check;
}

}  // namespace

Contents describe_npz(const std::shared_ptr<const OpenFile>& file) {
  const std::vector<ZipMember> members = list_zip(*file);
  const auto is_npy = [](const ZipMember& member) { return member.name.ends_with(".npy"); };
  if (!members.empty() && std::ranges::none_of(members, is_npy)) {
    fail(ErrorKind::wrong_bytes,
         "{} is a ZIP archive with no .npy file, as PyTorch's own files are; unpack or convert it",
         file->name());
  }
  ArrayMap arrays;
  for (const ZipMember& member : members) {
    if (member.name.ends_with('/')) continue;
    ArrayDescription array(file,
                           member.name.substr(0, member.name.size() - (is_npy(member) ? 4 : 0)));
    describe_member(array, member);
    arrays.add(std::make_shared<const ArrayDescription>(std::move(array)));
  }
  return contents_with(std::move(arrays));
}

}  // namespace sluice::detail
