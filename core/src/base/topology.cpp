#include "base/topology.hpp"

#include <hwloc.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstdlib>
#include <memory>
#include <utility>

#include "base/container.hpp"
#include "base/fail.hpp"
#include "base/process.hpp"
#include "base/sysfs.hpp"

namespace sluice::detail {
namespace {

using Bitmap = std::unique_ptr<hwloc_bitmap_s, decltype(&hwloc_bitmap_free)>;

/// hwloc takes an internal lock to create or destroy a topology. A forked child must not inherit
/// that lock while it is held.
struct Topology {
  Topology() {
    const auto lock = lock_against_fork();
    if (hwloc_topology_init(&loaded) != 0) throw std::bad_alloc();
    hwloc_topology_set_all_types_filter(loaded, HWLOC_TYPE_FILTER_KEEP_NONE);
    // Cores are kept so that the hardware threads of one core are adjacent.
    hwloc_topology_set_type_filter(loaded, HWLOC_OBJ_CORE, HWLOC_TYPE_FILTER_KEEP_ALL);
    hwloc_topology_set_flags(loaded, HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING);
    hwloc_topology_load(loaded);
  }
  Topology(const Topology&) = delete;
  Topology& operator=(const Topology&) = delete;
  ~Topology() {
    const auto lock = lock_against_fork();
    hwloc_topology_destroy(loaded);
  }

  hwloc_topology_t loaded = nullptr;
};

hwloc_topology_t topology() { return process_wide<Topology>().loaded; }

hwloc_obj_t find_node(int node) {
  if (node == any_node) return nullptr;
  return hwloc_get_numanode_obj_by_os_index(topology(), static_cast<unsigned>(node));
}

std::atomic<int> bound_node = any_node;

const hwloc_obj& node_or_machine(int node) {
  const hwloc_obj* found = node == any_node ? hwloc_get_root_obj(topology()) : find_node(node);
  if (found == nullptr) fail(ErrorKind::unavailable, "there is no NUMA node {} here", node);
  return *found;
}

Bitmap usable_cpu_set(int node) {
  Bitmap cpus(hwloc_bitmap_alloc(), hwloc_bitmap_free);
  // Take the union over all threads, because OMP_PROC_BIND binds the calling thread to one core.
  // Listing the threads needs a file descriptor, and fails if the process has none left.
  if (hwloc_get_cpubind(topology(), cpus.get(), HWLOC_CPUBIND_PROCESS) != 0)
    hwloc_get_cpubind(topology(), cpus.get(), HWLOC_CPUBIND_THREAD);
  const hwloc_obj* near = find_node(node);
  if (near != nullptr && hwloc_bitmap_intersects(cpus.get(), near->cpuset) != 0) {
    hwloc_bitmap_and(cpus.get(), cpus.get(), near->cpuset);
  }
  return cpus;
}

/// Blocks asynchronous signals while a thread is created. The new thread inherits the mask, so it
/// never runs with those signals unblocked.
class SignalsBlocked {
 public:
  SignalsBlocked() {
    sigset_t blocked;
    sigfillset(&blocked);
    for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL}) sigdelset(&blocked, fault);
    pthread_sigmask(SIG_SETMASK, &blocked, &previous_);
  }
  SignalsBlocked(const SignalsBlocked&) = delete;
  SignalsBlocked& operator=(const SignalsBlocked&) = delete;
  ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &previous_, nullptr); }

 private:
  sigset_t previous_{};
};

}  // namespace

int numa_node_of(const std::string& pci_address) {
  const std::string node = read_attribute("/sys/bus/pci/devices/" + pci_address + "/numa_node");
  return node.empty() ? any_node : std::stoi(node);
}

unsigned usable_cpus(int node) {
  const auto cpus =
      static_cast<unsigned>(std::max(1, hwloc_bitmap_weight(usable_cpu_set(node).get())));
  return std::min(cpus, container_limits().cpus.value_or(cpus));
}

std::thread start_thread(const char* name, int node, std::function<void()> body) {
  const SignalsBlocked blocked;
  try {
    std::thread thread([cpus = usable_cpu_set(node), run = std::move(body)] {
      hwloc_set_cpubind(topology(), cpus.get(), HWLOC_CPUBIND_THREAD);
      run();
    });
    pthread_setname_np(thread.native_handle(), name);
    return thread;
  } catch (const std::system_error& error) {
    fail_system(ErrorKind::unavailable, error.code().value(),
                "cannot start a thread (is 'ulimit -u', or the container's pids.max, reached?)");
  }
}

void prefer_node(void* memory, std::size_t size, int node) {
  if (const hwloc_obj* near = find_node(node)) {
    hwloc_set_area_membind(topology(), memory, size, near->nodeset, HWLOC_MEMBIND_BIND,
                           HWLOC_MEMBIND_BYNODESET);
  }
}

void bind_to_share_of_node(int node, unsigned index, unsigned parts) {
  const hwloc_const_cpuset_t all = node_or_machine(node).cpuset;
  const auto count = static_cast<unsigned>(hwloc_bitmap_weight(all));
  if (count == 0) return;
  const unsigned first = count * index / parts;
  const Bitmap share(hwloc_bitmap_alloc(), hwloc_bitmap_free);
  for (unsigned i = first; i < std::max(count * (index + 1) / parts, first + 1); ++i) {
    hwloc_bitmap_or(share.get(), share.get(),
                    hwloc_get_obj_inside_cpuset_by_type(topology(), all, HWLOC_OBJ_PU, i)->cpuset);
  }
  hwloc_set_cpubind(topology(), share.get(), HWLOC_CPUBIND_PROCESS);
}

void bind_to_node(int node) {
  if (node == any_node) return;
  const hwloc_obj& place = node_or_machine(node);
  const Bitmap usable = usable_cpu_set(node);
  const bool is_there = hwloc_bitmap_intersects(usable.get(), place.cpuset) != 0;
  hwloc_set_cpubind(topology(), is_there ? usable.get() : place.cpuset, HWLOC_CPUBIND_PROCESS);
  // Threads inherit this memory policy, and a GPU runtime's pinned memory follows it.
  hwloc_set_membind(topology(), place.nodeset, HWLOC_MEMBIND_BIND, HWLOC_MEMBIND_BYNODESET);
  bound_node = node;
}

int bound_node_or(int near) {
  const int settled = bound_node.load(std::memory_order_relaxed);
  return settled != any_node ? settled : near;
}

std::string usable_cpu_list() {
  char* text = nullptr;
  hwloc_bitmap_list_asprintf(&text, usable_cpu_set(any_node).get());
  return std::unique_ptr<char, decltype(&std::free)>(text, std::free).get();
}

}  // namespace sluice::detail
