#include "cuda/cufile_library.hpp"

#include <cufile.h>

#include <array>

#include "base/descriptor.hpp"
#include "base/fail.hpp"
#include "cuda/cufile_log.hpp"
#include "vendor_library.hpp"

namespace sluice::detail {
namespace {

static_assert(sizeof(VendorLibrary::Outcome) == sizeof(CUfileError_t) &&
              sizeof(VendorLibrary::FileDescription) == sizeof(CUfileDescr_t) &&
              offsetof(VendorLibrary::FileDescription, handle) == offsetof(CUfileDescr_t, handle) &&
              VendorLibrary::FileDescription{}.type == CU_FILE_HANDLE_TYPE_OPAQUE_FD &&
              VendorLibrary::first_own_error == CUFILEOP_BASE_ERR + 1);

class CufileLibrary final : public VendorLibrary {
 public:
  CufileLibrary() : VendorLibrary("cuFile", "libcufile.so.0") {
    const StdioReservation taken;
    const CufileLogSilenced silenced;
    int error = open_driver();
    CUfileDrvProps_t properties{};
    if (error == 0)
      error = require<decltype(cuFileDriverGetProperties)>("DriverGetProperties")(&properties).err;
    if (error != 0) {
      fail(ErrorKind::unavailable,
           "cuFile does not start: {}; with CUFILE_LOGFILE_PATH set, it logs why", describe(error));
    }
    has_direct_driver_ = may_go_direct(properties);
    // Statistics slow cuFile down, so they are enabled only if the route is uncertain.
    if (has_direct_driver_) start_counting();
  }

  [[nodiscard]] const char* error_text(int error) const override {
    return cufileop_status_error(static_cast<CUfileOpError>(error));
  }

  [[nodiscard]] const char* why_it_refuses_files(int error) const override {
    return error == CU_FILE_HANDLE_NOT_REGISTERED
               ? "; it does so on tmpfs, and where the disk has no record in /run/udev/data, as in "
                 "most containers"
               : "";
  }

  bool has_direct_driver() override { return has_direct_driver_; }

  /// Whether cuFile may use a direct route. Each release reports this differently. The constants
  /// are from cuFile 1.20's header, since the library may be newer than the header that Sluice was
  /// built with.
  [[nodiscard]] bool may_go_direct(const CUfileDrvProps_t& properties) const {
    constexpr unsigned supports_peer_to_peer = 1U << 4;
    constexpr int kinds_of_storage = 15;
    constexpr int uses_pci_p2pdma = 7;
    if (properties.nvfs.dstatusflags != 0 || (properties.fflags & supports_peer_to_peer) != 0 ||
        access("/proc/driver/nvidia-fs", F_OK) == 0)
      return true;
    auto* get_ways = find<CUfileError_t(int, unsigned*)>("DriverGetP2PFlags");
    for (int storage = 0; get_ways != nullptr && storage < kinds_of_storage; ++storage) {
      if (unsigned ways = 0; get_ways(storage, &ways).err == CU_FILE_SUCCESS && ways != 0)
        return true;
    }
    auto* get_setting = find<CUfileError_t(int, bool*)>("GetParameterBool");
    bool is_set = false;
    return get_setting != nullptr && get_setting(uses_pci_p2pdma, &is_set).err == CU_FILE_SUCCESS &&
           is_set;
  }

#ifdef CUFILE_GPU_UUID_LEN  // came with the statistics, in cuFile 1.15
  std::optional<Counts> counts(Direction direction) override {
    if (get_statistics_ == nullptr) return std::nullopt;
    // The buffer is oversized, because a newer library may write more than this header declares.
    std::array<CUfileStatsLevel3_t, 4> statistics{};
    if (get_statistics_(statistics.data()).err != CU_FILE_SUCCESS) return std::nullopt;
    const bool reads = direction == Direction::read;
    Counts sum;
    std::uint64_t total = 0;
    for (const CUfilePerGpuStats_t& gpu : statistics[0].per_gpu_stats) {
      sum.direct +=
          reads ? gpu.n_nvfs_reads + gpu.n_p2p_reads : gpu.n_nvfs_writes + gpu.n_p2p_writes;
      sum.bounced += reads ? gpu.n_posix_reads : gpu.n_posix_writes;
      total += reads ? gpu.n_total_reads : gpu.n_total_writes;
    }
    // Counts that do not add up come from another version's layout, and cannot be trusted.
    if (sum.direct + sum.bounced != total) return std::nullopt;
    return sum;
  }

 private:
  void start_counting() {
    auto* set_level = find<decltype(cuFileSetStatsLevel)>("SetStatsLevel");
    auto* start = find<decltype(cuFileStatsStart)>("StatsStart");
    if (set_level != nullptr && start != nullptr && set_level(3).err == CU_FILE_SUCCESS &&
        start().err == CU_FILE_SUCCESS) {
      get_statistics_ = find<decltype(cuFileGetStatsL3)>("GetStatsL3");
    }
  }

  decltype(&cuFileGetStatsL3) get_statistics_ = nullptr;
#else
  std::optional<Counts> counts(Direction /*direction*/) override { return std::nullopt; }

 private:
  void start_counting() {}
#endif

  bool has_direct_driver_ = false;
};

}  // namespace

VendorIo& cufile_library() {
  static auto* const library = new CufileLibrary;
  return *library;
}

}  // namespace sluice::detail
