#pragma once

#include <list>
#include <memory>
#include <optional>
#include <vector>

#include <sluice/buffer.hpp>

#include "device_io/kernel_rings.hpp"
#include "memory/copy_stream.hpp"

namespace sluice::detail {

/// The state behind a `KernelService`. It lays out the teams' shared state in device memory, and
/// afterwards turns the teams' results into a receipt or an error.
class KernelSession {
 public:
  KernelSession(std::shared_ptr<StorageState> storage, Stream stream, ConstSpan memory,
                bool writable, const KernelOptions& options);
  KernelSession(const KernelSession&) = delete;
  KernelSession& operator=(const KernelSession&) = delete;
  ~KernelSession();

  enum class Trigger { finish, end };

  /// Throws in a forked child.
  void require_own() const;
  [[nodiscard]] const RingSet& begin();
  /// Returns the same object as `begin`, without updating the fields that control writes.
  [[nodiscard]] const RingSet& ring_set() const { return set_; }
  Receipt collect(Trigger trigger = Trigger::finish);
  /// Whether a failure has closed the session's rings permanently.
  [[nodiscard]] bool has_given_up() const { return final_failure_.has_value(); }
  /// Tells the destructor not to call `collect`, because the owner makes that last call itself.
  void skip_final_collect() { is_collected_at_end_ = false; }
  [[nodiscard]] nvme::Controller& controller() const { return rings_.target().controller(); }

 private:
  template <class Value>
  [[nodiscard]] Value* place_on_device(std::span<const Value> values);
  [[nodiscard]] nvme::BusMap place_on_device(const nvme::DmaMapping& mapping);
  void copy(void* to, const void* from, std::size_t size) const {
    copy_and_wait(device_, to, from, size);
  }

  void map_memory(ConstSpan memory, bool writable);
  void prepare_ordering_read(Space space);
  void lay_out_rings();
  [[nodiscard]] Receipt take_outcome(const RingFailure& failure, Trigger trigger);
  void end_writes(bool harmless);
  [[noreturn]] void give_up(const Error& error);
  [[noreturn]] void fail_as(const RingFailure& failure, const std::string& cause) const;

  std::shared_ptr<StorageState> storage_;
  Device device_;
  Space device_space_;
  Space memory_space_;
  /// The Buffer that contains the memory, if any.
  std::shared_ptr<const void> memory_owner_;
  KernelRings rings_;
  std::shared_ptr<const BufferRegistration> held_;
  std::unique_ptr<PreparedBuffer> prepared_;
  Route in_place_route_ = Route::emulated;
  /// Set if the drive accesses the memory on this device directly, by peer-to-peer DMA.
  std::optional<Device> peer_;
  std::list<Buffer> on_device_;
  std::unique_ptr<PreparedBuffer> ordering_list_;
  /// The host's copy of the rings' state, as last copied to or from the device.
  std::vector<TeamRing> ring_states_;
  RingSet set_;
  bool has_given_handle_ = false;
  bool is_collected_at_end_ = true;
  std::optional<WriteLedger::Entry> writes_;
  std::optional<Error> final_failure_;
};

}  // namespace sluice::detail
