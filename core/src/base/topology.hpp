#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <thread>

// Placement of threads and memory on CPUs and NUMA nodes. Placement affects only speed, so it is
// not an error if the system rejects a binding.
namespace sluice::detail {

/// Stands for a NUMA node where none is known or preferred.
inline constexpr int any_node = -1;

[[nodiscard]] int numa_node_of(const std::string& pci_address);

/// Returns how many CPUs this process may use on `node`, or on all nodes if it may use none there.
/// A container's CPU quota limits the result.
[[nodiscard]] unsigned usable_cpus(int node);

/// Starts a thread on the CPUs that `usable_cpus` counts. The thread blocks asynchronous signals,
/// which are the program's to handle. Throws `unavailable` at the process's thread limit.
[[nodiscard]] std::thread start_thread(const char* name, int node, std::function<void()> body);

/// Asks Linux to allocate the pages of this range that are still untouched on `node`.
void prefer_node(void* memory, std::size_t size, int node);

// The next two functions are for a program that binds itself, before any worker has started. Both
// throw if the node does not exist.

/// Divides the node's CPUs into `parts` and binds the process to part `index`, replacing any
/// earlier binding.
void bind_to_share_of_node(int node, unsigned index, unsigned parts);
/// Binds all threads and new memory to `node`, regardless of where the GPU is.
void bind_to_node(int node);
/// Returns the node that was passed to `bind_to_node`, or `near` if there is none.
[[nodiscard]] int bound_node_or(int near);
/// Returns the CPUs that the process may use, in the form "0-3,8".
[[nodiscard]] std::string usable_cpu_list();

}  // namespace sluice::detail
