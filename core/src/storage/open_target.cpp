#include "storage/open_target.hpp"

#include <algorithm>
#include <map>
#include <mutex>

#include <sluice/trace.hpp>

#include "base/fail.hpp"
#include "base/process.hpp"
#include "drive/nvme_drive.hpp"
#include "nvme/kmod_transport.hpp"
#include "nvme/software/start.hpp"
#include "nvme/vfio_transport.hpp"
#include "storage/storage_state.hpp"
#include "storage/target_name.hpp"
#include "storage/volume_medium.hpp"
#include "trace/trace_file.hpp"

namespace sluice::detail {
namespace {

/// A controller can be opened only once, so all Storages of a process share it.
class OpenControllers {
 public:
  std::shared_ptr<nvme::Controller> share(const std::string& address) {
    const std::lock_guard lock(mutex_);
    Entry& entry = by_address_[address];
    if (entry.users == 0) entry.controller = open(address);
    ++entry.users;
    // The controller is closed under the lock, so that the next opener does not find it still busy.
    return {entry.controller.get(), [this, &entry, opener = ProcessMark()](nvme::Controller*) {
              if (!opener.is_this_process()) return;
              const std::lock_guard closing(mutex_);
              if (--entry.users == 0) entry.controller.reset();
            }};
  }

 private:
  struct Entry {
    std::unique_ptr<nvme::Controller> controller;
    unsigned users = 0;
  };

  static std::unique_ptr<nvme::Controller> open(const std::string& address) {
    const nvme::PciDevice device(address);
    const std::string driver = device.driver();
    if (driver != "vfio-pci" && driver != "sluice") {
      fail(ErrorKind::unavailable,
           "{} is bound to {}; 'sudo sluice bind {} --to vfio' (or sluice) hands it to Sluice",
           address, driver.empty() ? "no driver" : "the driver " + driver, address);
    }
    const StdioReservation taken;
    return std::make_unique<nvme::Controller>(
        "nvme:" + address,
        driver == "sluice" ? nvme::open_kmod_transport(device) : nvme::open_vfio_transport(device));
  }

  std::mutex mutex_;
  std::map<std::string, Entry> by_address_;
};

struct OpenedController {
  OpenedController(const std::string& text, const TargetName& name, Mode mode) {
    if (name.kind == TargetName::Kind::nvme) {
      controller = process_wide<OpenControllers>().share(name.pci_address);
      return;
    }
    // An image has a fixed size, like a drive, so it is never created.
    image = std::make_shared<File>(name.file, mode == Mode::read ? Mode::read : Mode::update);
    nvme::SoftwareSettings settings{
        {{std::make_shared<VolumeMedium>(std::make_shared<Volume>(image), image->size())}}};
    settings.bytes_per_second = name.bytes_per_second;
    settings.writes_parts_of_blocks = true;
    controller = nvme::start_software_controller(text, std::move(settings));
  }

  std::shared_ptr<nvme::Controller> controller;
  std::shared_ptr<File> image;
};

/// Throws if a set that holds data lacks a member. A recreated member would read as zeros where its
/// stripes were.
void require_no_lost_member(const std::vector<std::string>& names) {
  const auto size_of = [](const std::string& name) {
    std::error_code is_no_file;
    const std::uintmax_t size = std::filesystem::file_size(TargetName(name).file, is_no_file);
    return is_no_file ? 0 : size;
  };
  const auto is_missing = [](const std::string& name) {
    return !TargetName(name).is_controller() && access(name.c_str(), F_OK) != 0 && errno == ENOENT;
  };
  // If a set has only one stripe, all its data is in the first member. Once that member is lost,
  // only the labels of the other members show that there was data.
  const auto shows_data = [&](const std::string& name) {
    if (size_of(name) > 0) return true;
    std::error_code is_no_file;
    if (name == names.front() || !std::filesystem::is_regular_file(name, is_no_file)) return false;
    const auto label = StripeLabel::of(File(name, Mode::read));
    return label && label->size > 0 && label->size <= label->stripe && is_missing(names.front());
  };
  // Look for data first and for missing members second. Another process may be creating the set,
  // and it writes only after all members exist.
  const auto written = std::ranges::find_if(names, shows_data);
  if (written == names.end()) return;
  for (const std::string& name : names) {
    if (!is_missing(name)) continue;
    fail_system(ErrorKind::io, ENOENT,
                "{} belongs to a set that holds bytes, so the lost member {} is not made again; "
                "restore it, or remove all members",
                *written, name);
  }
}

}  // namespace

Storage open_striped(const std::vector<std::string>& names, std::size_t stripe, Mode mode,
                     Labels labels) {
  if (names.empty() || names.size() > max_members)
    fail(ErrorKind::invalid_argument, "a striped storage has 1 to {} members, not {}", max_members,
         names.size());
  // For writing, stripes must be whole pages, so that a direct write shares no page with a
  // neighbouring stripe. Reading needs only 4 KiB, so a machine with larger pages can read any set.
  const std::size_t unit = mode == Mode::read ? 4 * kib : page_size();
  if (stripe == 0 || stripe % unit != 0 || stripe > max_stripe) {
    fail(ErrorKind::invalid_argument,
         "the stripe is {}; it must be a multiple of {} bytes, up to {}", stripe, unit, max_stripe);
  }
  if (mode == Mode::replace)
    fail(ErrorKind::invalid_argument,
         "several files cannot be replaced all at once; use Mode::create, and sync()");
  if (mode == Mode::create) require_no_lost_member(names);
  Drives members;
  members.reserve(names.size());
  for (const std::string& name : names) members.push_back(open_target(name, mode));
  // A single member needs no label, but must not carry the label of a larger set.
  if (members.size() == 1 && labels == Labels::checked)
    (void)SetLabels({labelled_file(*members.front())}, stripe);
  return storage_of(std::move(members), mode, {names.size(), stripe}, labels);
}

std::shared_ptr<Drive> open_target(const std::string& name, Mode mode) {
  const TargetName parsed(name);
  if (is_tracing()) TraceFile::of_this_process().yield_to(parsed.file, mode);
  if (!parsed.is_controller()) return std::make_unique<File>(name, mode);
  if (mode == Mode::replace)
    fail(ErrorKind::invalid_argument, "{} is a controller, and only a file can be replaced", name);
  const OpenedController opened(name, parsed, mode);
  return std::make_unique<NvmeDrive>(name, opened.controller, parsed.namespace_id, opened.image);
}

}  // namespace sluice::detail

namespace sluice {

ControllerIdentity identify(const std::string& target) {
  const detail::TargetName name(target);
  if (!name.is_controller()) {
    detail::fail(ErrorKind::invalid_argument,
                 "{0} is no controller; name nvme:ADDRESS, or emulated:{0}", target);
  }
  return detail::translate_exceptions(
      [&] { return detail::OpenedController(target, name, Mode::read).controller->identity(); });
}

}  // namespace sluice
