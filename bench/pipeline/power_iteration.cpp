#include "pipeline/power_iteration.hpp"

#include <KokkosBlas1_dot.hpp>
#include <KokkosBlas1_nrm2.hpp>
#include <KokkosBlas1_scal.hpp>
#include <KokkosSparse_CrsMatrix.hpp>
#include <KokkosSparse_spmv.hpp>
#include <chrono>
#include <cmath>

#include <sluice/kokkos/tile_ring.hpp>

// Not in an unnamed namespace, because nvcc rejects kernels there.
namespace sluice::bench {

using Word = std::uint64_t;

/// The arithmetic of the power iteration, on tiles in any memory that `Exec` can access.
template <class Exec>
class Arithmetic {
 public:
  explicit Arithmetic(const StoredMatrix& matrix)
      : matrix_(matrix),
        x_("x", matrix.rows()),
        y_("y", matrix.rows()),
        digests_("digests", StoredMatrix::iterations * matrix.blocks()) {}

  void start() {
    Kokkos::deep_copy(Exec(), x_, 1 / std::sqrt(static_cast<double>(matrix_.rows())));
  }

  /// Launches the kernels for the rows of `block`, without waiting for them.
  void multiply(unsigned iteration, std::size_t block, const Word* tile, std::size_t words,
                unsigned repeats) {
    // Kokkos Kernels takes its arrays as mutable, and only reads them.
    auto* bytes = reinterpret_cast<std::byte*>(const_cast<Word*>(tile));
    const BlockLayout layout = matrix_.layout(block);
    const Matrix rows(
        "block", static_cast<int>(layout.rows), static_cast<int>(matrix_.rows()),
        static_cast<int>(layout.entries),
        typename Matrix::values_type(reinterpret_cast<double*>(bytes), layout.entries),
        typename Matrix::row_map_type(reinterpret_cast<int*>(bytes + layout.row_starts),
                                      layout.rows + 1),
        typename Matrix::index_type(reinterpret_cast<int*>(bytes + layout.columns),
                                    layout.entries));
    const std::size_t first = matrix_.first_row(block);
    const Vector y = Kokkos::subview(y_, std::make_pair(first, first + layout.rows));
    for (unsigned i = 0; i < repeats; ++i) KokkosSparse::spmv("N", 1.0, rows, x_, 0.0, y);
    Kokkos::parallel_reduce(
        "sluice bench: digest", Kokkos::RangePolicy<Exec>(0, words),
        KOKKOS_LAMBDA(std::size_t place, Word & sum) { sum += weighted_word(tile[place], place); },
        Kokkos::subview(digests_, iteration * matrix_.blocks() + block));
  }

  void end_iteration() {
    eigenvalue_ = KokkosBlas::dot(x_, y_);
    KokkosBlas::scal(x_, 1 / KokkosBlas::nrm2(y_), y_);
  }

  [[nodiscard]] Solution solution() const { return {eigenvalue_, on_host(x_)}; }
  [[nodiscard]] std::vector<Word> digests() const { return on_host(digests_); }

  void poison() {
    eigenvalue_ = 0;
    Kokkos::deep_copy(y_, -1.0);
    Kokkos::deep_copy(digests_, Word{0});
  }

 private:
  using Device = typename Exec::device_type;
  using Vector = Kokkos::View<double*, Kokkos::LayoutLeft, Device>;
  using Matrix =
      KokkosSparse::CrsMatrix<double, int, Device, Kokkos::MemoryTraits<Kokkos::Unmanaged>, int>;

  template <class View>
  static auto on_host(const View& view) {
    const auto mirror = Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(), view);
    return std::vector(mirror.data(), mirror.data() + mirror.size());
  }

  StoredMatrix matrix_;
  Vector x_;
  Vector y_;
  Kokkos::View<Word*, Device> digests_;
  double eigenvalue_ = 0;
};

template <class Exec, class Memory>
class StreamedIteration : public PowerIteration {
 public:
  StreamedIteration(const StoredMatrix& matrix, unsigned tiles)
      : matrix_(matrix), arithmetic_(matrix), ring_(matrix.tile_bytes() / sizeof(Word), tiles) {}

  Receipt solve(const Storage& storage, const Options& options, unsigned repeats) override {
    Receipt receipt;
    arithmetic_.start();
    for (unsigned iteration = 0; iteration < StoredMatrix::iterations; ++iteration) {
      receipt += ring_.stream(
          Exec(), storage, 0, matrix_.bytes() / sizeof(Word),
          [&](const Tile& tile, std::uint64_t first) {
            arithmetic_.multiply(iteration, first * sizeof(Word) / matrix_.tile_bytes(),
                                 tile.data(), tile.size(), repeats);
          },
          options);
      arithmetic_.end_iteration();
    }
    detail::fence(Exec(), "sluice bench: the solve's end");
    return receipt;
  }

  [[nodiscard]] Solution solution() const override { return arithmetic_.solution(); }
  [[nodiscard]] std::vector<Word> digests() const override { return arithmetic_.digests(); }
  void poison() override { arithmetic_.poison(); }

  void only_read(const Storage& storage, const Options& options) override {
    ring_.stream(
        Exec(), storage, 0, matrix_.bytes() / sizeof(Word), [](const Tile&, std::uint64_t) {},
        options);
  }

  double only_compute(const Storage& storage, unsigned repeats) override {
    std::chrono::duration<double> elapsed{};
    arithmetic_.start();
    ring_.stream(Exec(), storage, 0, matrix_.layout(0).end / sizeof(Word),
                 [&](const Tile& tile, std::uint64_t) {
                   const auto start = std::chrono::steady_clock::now();
                   // Run full blocks only, and scale the time to account for a shorter last block.
                   const std::size_t blocks = matrix_.rows() / matrix_.layout(0).rows;
                   for (std::size_t block = 0; block < blocks; ++block)
                     arithmetic_.multiply(0, block, tile.data(), tile.size(), repeats);
                   arithmetic_.end_iteration();
                   detail::fence(Exec(), "sluice bench: the kernels' end");
                   elapsed = std::chrono::steady_clock::now() - start;
                   elapsed *= static_cast<double>(matrix_.rows()) /
                              static_cast<double>(blocks * matrix_.layout(0).rows);
                 });
    return elapsed.count();
  }

 private:
  using Tile = typename TileRing<Word, Memory>::Tile;

  StoredMatrix matrix_;
  Arithmetic<Exec> arithmetic_;
  TileRing<Word, Memory> ring_;
};

std::unique_ptr<PowerIteration> make_power_iteration(const StoredMatrix& matrix, Space space,
                                                     unsigned tiles) {
  std::unique_ptr<PowerIteration> made;
  detail::for_each_memory_space([&](auto memory) {
    using Memory = typename decltype(memory)::type;
    using Exec =
        std::conditional_t<space_v<Memory> == Space::host, Kokkos::DefaultHostExecutionSpace,
                           Kokkos::DefaultExecutionSpace>;
    if (space_v<Memory> == space)
      made = std::make_unique<StreamedIteration<Exec, Memory>>(matrix, tiles);
  });
  if (!made) throw Error(ErrorKind::unavailable, "this Kokkos has no such memory space");
  return made;
}

}  // namespace sluice::bench
