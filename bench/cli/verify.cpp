#include "cli/verify.hpp"

#include "cli/chunked_transfer.hpp"
#include "harness/inspector.hpp"
#include "harness/page_cache.hpp"

namespace sluice::bench {

void verify_written(const Storage& target, Extent range, const Storage& input, Space space,
                    Path written) {
  // Without the eviction, the read would only check the page cache.
  evict_from_cache(target);
  // `staged` is the fallback, since it may be a controller's only path into GPU memory.
  Options options{.path = Path::staged};
  for (const Path other : {Path::direct, Path::naive}) {
    if (written == Path::staged && !target.why_unavailable(other, space)) options.path = other;
  }
  Inspector inspector(space);
  ChunkedTransfer(space, range).for_each_chunk([&](Span memory, std::uint64_t offset) {
    const Content expected = stored_content(input, offset - range.offset);
    inspector.fill(memory, complement_of(expected));
    read(memory, target, offset, options);
    inspector.expect(memory, expected, offset);
  });
}

}  // namespace sluice::bench
