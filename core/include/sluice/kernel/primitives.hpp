#pragma once

// The atomics, fences and clocks that differ between a host thread, a CUDA kernel and a HIP kernel.
// Kokkos's atomics are not enough: they have no system scope, and are not atomic in a Serial-only
// build.

#include <chrono>
#include <cstdint>
#include <thread>
#include <type_traits>

#if defined(__HIP__)
#include <hip/hip_runtime.h>
#endif

// On AMD, the registers of a function that is not inlined add to those of its kernel, which can
// then exceed its launch bounds.
#if defined(__HIP_DEVICE_COMPILE__)
#define SLUICE_INLINE_ON_AMD __attribute__((always_inline))
#else
#define SLUICE_INLINE_ON_AMD
#endif

#if defined(__CUDACC__) || defined(__HIP__)
#define SLUICE_FUNCTION SLUICE_INLINE_ON_AMD __host__ __device__ inline
#else
#define SLUICE_FUNCTION inline
#endif

#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
#define SLUICE_ON_DEVICE 1
#else
#define SLUICE_ON_DEVICE 0
#endif

namespace sluice::detail {

/// The observers of an access: one team, all teams of one device, or the NVMe controller as well.
enum class Scope { team, device, system };

/// A release store. All earlier accesses are ordered before it, including those that the team made
/// before its last barrier.
template <Scope scope = Scope::system>
SLUICE_FUNCTION void store_release(std::uint32_t* word, std::uint32_t value) {
#if defined(__CUDA_ARCH__)
  if constexpr (scope == Scope::system) {
    asm volatile("st.release.sys.u32 [%0], %1;" : : "l"(word), "r"(value) : "memory");
  } else {
    asm volatile("st.release.gpu.u32 [%0], %1;" : : "l"(word), "r"(value) : "memory");
  }
#else
#if defined(__aarch64__) && !SLUICE_ON_DEVICE
  asm volatile("dmb osh" ::: "memory");  // a release store orders for other CPUs only
#endif
  __atomic_store_n(static_cast<volatile std::uint32_t*>(word), value, __ATOMIC_RELEASE);
#endif
}

/// An acquire load. All later accesses are ordered after it, including those that the team makes
/// after its next barrier.
template <Scope scope = Scope::system>
SLUICE_FUNCTION std::uint32_t load_acquire(const std::uint32_t* word) {
  std::uint32_t value = 0;
#if defined(__CUDA_ARCH__)
  if constexpr (scope == Scope::system) {
    asm volatile("ld.acquire.sys.u32 %0, [%1];" : "=r"(value) : "l"(word) : "memory");
  } else {
    asm volatile("ld.acquire.gpu.u32 %0, [%1];" : "=r"(value) : "l"(word) : "memory");
  }
#else
  value = __atomic_load_n(word, __ATOMIC_ACQUIRE);
#if defined(__aarch64__) && !SLUICE_ON_DEVICE
  asm volatile("dmb oshld" ::: "memory");
#endif
#endif
  return value;
}

/// A compare-and-swap, which on success is an acquire at device scope. Returns the old value.
SLUICE_FUNCTION std::uint32_t compare_exchange(std::uint32_t* word, std::uint32_t expected,
                                               std::uint32_t desired) {
#if defined(__CUDA_ARCH__)
  asm volatile("atom.acquire.gpu.cas.b32 %0, [%1], %0, %2;"
               : "+r"(expected)
               : "l"(word), "r"(desired)
               : "memory");
#else
  __atomic_compare_exchange_n(word, &expected, desired, false, __ATOMIC_ACQUIRE, __ATOMIC_ACQUIRE);
#endif
  return expected;
}

// The same three operations on 64-bit words, which only the threads of one device share.

SLUICE_FUNCTION void store_release(std::uint64_t* word, std::uint64_t value) {
#if defined(__CUDA_ARCH__)
  asm volatile("st.release.gpu.u64 [%0], %1;" : : "l"(word), "l"(value) : "memory");
#elif defined(__HIP_DEVICE_COMPILE__)
  __hip_atomic_store(word, value, __ATOMIC_RELEASE, __HIP_MEMORY_SCOPE_AGENT);
#else
  __atomic_store_n(word, value, __ATOMIC_RELEASE);
#endif
}

SLUICE_FUNCTION std::uint64_t load_acquire(const std::uint64_t* word) {
#if defined(__CUDA_ARCH__)
  std::uint64_t value = 0;
  asm volatile("ld.acquire.gpu.u64 %0, [%1];" : "=l"(value) : "l"(word) : "memory");
  return value;
#elif defined(__HIP_DEVICE_COMPILE__)
  return __hip_atomic_load(word, __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_AGENT);
#else
  return __atomic_load_n(word, __ATOMIC_ACQUIRE);
#endif
}

SLUICE_FUNCTION std::uint64_t compare_exchange(std::uint64_t* word, std::uint64_t expected,
                                               std::uint64_t desired) {
#if defined(__CUDA_ARCH__)
  asm volatile("atom.acquire.gpu.cas.b64 %0, [%1], %0, %2;"
               : "+l"(expected)
               : "l"(word), "l"(desired)
               : "memory");
#else
  __atomic_compare_exchange_n(word, &expected, desired, false, __ATOMIC_ACQUIRE, __ATOMIC_ACQUIRE);
#endif
  return expected;
}

/// A fence at device scope, which orders this thread's earlier accesses before its later ones.
SLUICE_FUNCTION void order_accesses() {
#if defined(__CUDA_ARCH__)
  asm volatile("fence.acq_rel.gpu;" : : : "memory");
#elif defined(__HIP_DEVICE_COMPILE__)
  __builtin_amdgcn_fence(__ATOMIC_ACQ_REL, "agent");
#elif defined(__x86_64__)
  asm volatile("" ::: "memory");  // x86 needs only a compiler barrier
#elif defined(__aarch64__)
  asm volatile("dmb ish" ::: "memory");
#else
  __atomic_thread_fence(__ATOMIC_ACQ_REL);
#endif
}

/// Like `order_accesses`, but only for earlier loads. On recent NVIDIA GPUs, this fence does not
/// wait for earlier stores.
SLUICE_FUNCTION void order_loads() {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900 && \
    __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1208
  asm volatile("fence.acquire.gpu;" : : : "memory");
#else
  order_accesses();
#endif
}

/// Stores 1 at system scope, ordered before every later `load_flag`. As in Dekker's algorithm, if
/// two parties each raise a flag and then load the other's, at least one sees a raised flag.
SLUICE_FUNCTION void raise_flag(std::uint32_t* word) {
#if defined(__CUDA_ARCH__)
  asm volatile("st.relaxed.sys.u32 [%0], 1; fence.sc.sys;" : : "l"(word) : "memory");
#else
  __atomic_store_n(word, 1U, __ATOMIC_SEQ_CST);
#endif
}

SLUICE_FUNCTION bool load_flag(const std::uint32_t* word) {
#if defined(__CUDA_ARCH__)
  return load_acquire(word) != 0;
#else
  return __atomic_load_n(word, __ATOMIC_SEQ_CST) != 0;
#endif
}

// Relaxed operations, which order no other access.

template <Scope scope = Scope::system>
SLUICE_FUNCTION std::uint32_t load_relaxed(const std::uint32_t* word) {
#if defined(__CUDA_ARCH__)
  if constexpr (scope == Scope::team) {
    std::uint32_t value = 0;
    asm volatile("ld.relaxed.cta.u32 %0, [%1];" : "=r"(value) : "l"(word) : "memory");
    return value;
  } else {
    return *static_cast<const volatile std::uint32_t*>(word);
  }
#else
  return __atomic_load_n(word, __ATOMIC_RELAXED);
#endif
}

SLUICE_FUNCTION std::uint64_t load_relaxed(const std::uint64_t* word) {
#if defined(__CUDA_ARCH__)
  std::uint64_t value = 0;
  asm volatile("ld.relaxed.gpu.u64 %0, [%1];" : "=l"(value) : "l"(word) : "memory");
  return value;
#elif defined(__HIP_DEVICE_COMPILE__)
  return __hip_atomic_load(word, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
#else
  return __atomic_load_n(word, __ATOMIC_RELAXED);
#endif
}

SLUICE_FUNCTION void store_relaxed(std::uint32_t* word, std::uint32_t value) {
#if defined(__CUDA_ARCH__)
  *static_cast<volatile std::uint32_t*>(word) = value;
#else
  __atomic_store_n(word, value, __ATOMIC_RELAXED);
#endif
}

template <class Word>
SLUICE_FUNCTION Word fetch_add(Word* word, std::type_identity_t<Word> value) {
#if defined(__CUDA_ARCH__)
  using Native = std::conditional_t<sizeof(Word) == 8, unsigned long long, unsigned>;
  return atomicAdd(reinterpret_cast<Native*>(word), value);
#else
  return __atomic_fetch_add(word, value, __ATOMIC_RELAXED);
#endif
}

/// An atomic add that returns nothing, so a GPU thread need not wait for the memory access.
SLUICE_FUNCTION void add_to(std::uint64_t* count, std::uint64_t value) {
#if defined(__CUDA_ARCH__)
  asm volatile("red.relaxed.gpu.global.add.u64 [%0], %1;"
               :
               : "l"(__cvta_generic_to_global(count)), "l"(value));
#else
  fetch_add(count, value);
#endif
}

/// Reads a steady clock of the device on which the caller runs.
SLUICE_FUNCTION std::uint64_t nanoseconds_now() {
#if defined(__CUDA_ARCH__)
  std::uint64_t now = 0;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
#elif defined(__gfx900__) || defined(__gfx906__) || defined(__gfx908__) || defined(__gfx90a__)
  return __builtin_amdgcn_s_memrealtime() * 40;  // 25 MHz
#elif defined(__HIP_DEVICE_COMPILE__)
  return static_cast<std::uint64_t>(wall_clock64()) * 10;  // 100 MHz
#else
  return static_cast<std::uint64_t>(
      std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count());
#endif
}

/// A spin-wait with backoff and a deadline. The pauses grow with the wait, because every poll of
/// host memory uses PCIe bandwidth.
class SpinWait {
 public:
  SLUICE_FUNCTION explicit SpinWait(std::uint64_t nanoseconds) : allowed_(nanoseconds) {}

  /// Pauses once. After the deadline has passed, it returns true one more time, so that the caller
  /// polls again, and then false.
  SLUICE_FUNCTION bool pause() {
    if (late_) return false;
    // The first few pauses skip the clock, because reading a GPU's clock would slow a short wait.
    if (unclocked_pauses_ > 0) {
      --unclocked_pauses_;
      return true;
    }
    const std::uint64_t now = nanoseconds_now();
    // A GPU's clock can be set back, so only forward steps count.
    if (last_ != 0 && now > last_) waited_ += now - last_;
    last_ = now;
    late_ = waited_ - deadline_start_ > allowed_;
    if (is_short()) return true;
#if defined(__CUDA_ARCH__)
    __nanosleep(static_cast<unsigned>(waited_ < 64'000 ? waited_ / 8 : 8000));
#elif defined(__HIP_DEVICE_COMPILE__)
    __builtin_amdgcn_s_sleep(32);
#else
    std::this_thread::yield();
#endif
    return true;
  }

  /// Whether the wait is still so short that sleeping, or any other extra work, would lengthen it.
  SLUICE_FUNCTION bool is_short() const { return waited_ < 8000; }

  /// Restarts the deadline from the last pause, and keeps the current length of the pauses.
  SLUICE_FUNCTION void extend() {
    deadline_start_ = waited_;
    late_ = false;
  }

 private:
  std::uint64_t allowed_;
  std::uint64_t last_ = 0;
  std::uint64_t waited_ = 0;
  std::uint64_t deadline_start_ = 0;
  std::uint32_t unclocked_pauses_ = 6;
  bool late_ = false;
};

}  // namespace sluice::detail
