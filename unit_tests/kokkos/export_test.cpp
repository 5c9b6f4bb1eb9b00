#include <sys/vfs.h>
#include <unistd.h>

#include <linux/magic.h>
#include <Kokkos_Core.hpp>

#include <sluice/sluice.hpp>

#include "memory/exported_memory.hpp"
#include "support/files.hpp"

namespace sluice::test {
namespace {

using Memory = Kokkos::DefaultExecutionSpace::memory_space;

TEST(Export, OfAViewIsADmaBufOfThePagesAroundIt) {
  if (detail::kind_of(space_v<Memory>) != detail::MemoryKind::device)
    GTEST_SKIP() << "this Kokkos has no device memory";
  for (const std::size_t size : {1UL, 4000UL, 65536UL, 1'000'003UL, 256 * detail::mib}) {
    SCOPED_TRACE(size);
    const Kokkos::View<char*, Memory> view("view", size);
    const detail::ExportedMemory exported(span_of(view));
    EXPECT_TRUE(exported.pages.contains({detail::address_of(view.data()), size}));
    EXPECT_LT(exported.pages.size, size + 2 * detail::page_size());
    struct statfs kind {};
    ASSERT_EQ(fstatfs(exported.dma_buf.fd.get(), &kind), 0);
    EXPECT_EQ(kind.f_type, DMA_BUF_MAGIC);
    EXPECT_GE(lseek(exported.dma_buf.fd.get(), 0, SEEK_END),
              static_cast<off_t>(exported.dma_buf.offset + exported.pages.size));
  }
}

TEST(Export, OfManagedMemoryIsUnavailable) {
  if (space_v<Memory> == Space::host) GTEST_SKIP() << "this Kokkos has no device memory";
  const Buffer managed(detail::space_with(backend_of(space_v<Memory>), detail::MemoryKind::managed),
                       4096);
  EXPECT_TRUE(fails_with(ErrorKind::unavailable, "managed memory",
                         [&] { const detail::ExportedMemory exported(managed); }));
}

}  // namespace
}  // namespace sluice::test
