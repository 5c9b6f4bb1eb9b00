/* SPDX-License-Identifier: GPL-2.0 WITH Linux-syscall-note */
/*
 * What sluice.ko offers a process. A controller bound to it has the node
 * /dev/sluice-ADDRESS, for one opener with CAP_SYS_RAWIO. Opening allows the
 * controller DMA.
 */
#ifndef SLUICE_UAPI_H
#define SLUICE_UAPI_H

#include <linux/ioctl.h>
#include <linux/types.h>

#define SLUICE_UAPI_VERSION 1
#define SLUICE_NODE_PREFIX "sluice-"

/*
 * Offsets for a shared mmap. A forked child inherits neither kind.
 *
 * Once the controller is unbound, its registers read all ones and its
 * doorbells lead nowhere. Each mapping at SLUICE_MMAP_RINGS is fresh, zeroed
 * memory that SLUICE_IOC_PIN gives consecutive bus addresses.
 */
#define SLUICE_MMAP_REGISTERS 0ULL
#define SLUICE_MMAP_RINGS (1ULL << 40)
#define SLUICE_MAX_RING_BYTES (1U << 20)

/*
 * Starts every request. Any of them fails with
 *   EPROTO  for another version,
 *   EINVAL  for another size, an unknown flag or a reserved field that is set,
 *   EPERM   in another process than the opener,
 *   ENODEV  once the controller is unbound.
 */
struct sluice_header {
	__u32 version;
	__u32 size;
};

struct sluice_info {
	struct sluice_header header;
	__u64 register_bytes; /* out */
};

/* The controller may write to the memory, and not only read it. */
#define SLUICE_MAP_WRITABLE (1U << 0)

/*
 * Whole pages that the controller can reach until SLUICE_IOC_UNMAP.
 *
 * SLUICE_IOC_PIN takes an address of the caller's, and ignores `dma_buf`.
 *   ENOMEM      past RLIMIT_MEMLOCK
 *   EFAULT      not memory that can be pinned so
 *   EOPNOTSUPP  DMA to it would be bounced, or is not coherent
 * SLUICE_IOC_IMPORT takes an offset into `dma_buf`, and passes on the
 * exporter's errors. The descriptor may be closed afterwards.
 *   EBADF       not a dma-buf, or a read-only one with SLUICE_MAP_WRITABLE
 * Both fail with EINVAL for a range that is empty, unaligned or too long.
 */
struct sluice_map {
	struct sluice_header header;
	__u64 start;
	__u64 bytes;
	__s32 dma_buf;
	__u32 flags;
	__u32 handle; /* out */
	__u32 segments; /* out */
	__u64 device_bytes; /* out: the bytes that are not system memory */
};

struct sluice_segment {
	__u64 bus_address;
	__u64 bytes;
};

/*
 * Copies out the segments of a mapping, which cover it in order. Neighbours
 * with consecutive bus addresses are one. ENOENT for an unknown handle, and
 * EINVAL unless `count` is the mapping's.
 */
struct sluice_segments {
	struct sluice_header header;
	__u32 handle;
	__u32 count;
	__u64 segments; /* the address of `count` struct sluice_segment */
};

/* No command in flight may use the mapping. ENOENT for an unknown handle. */
struct sluice_unmap {
	struct sluice_header header;
	__u32 handle;
	__u32 reserved;
};

#define SLUICE_IOC_TYPE 0xE5
#define SLUICE_IOC_INFO _IOWR(SLUICE_IOC_TYPE, 0, struct sluice_info)
#define SLUICE_IOC_PIN _IOWR(SLUICE_IOC_TYPE, 1, struct sluice_map)
#define SLUICE_IOC_IMPORT _IOWR(SLUICE_IOC_TYPE, 2, struct sluice_map)
#define SLUICE_IOC_SEGMENTS _IOW(SLUICE_IOC_TYPE, 3, struct sluice_segments)
#define SLUICE_IOC_UNMAP _IOW(SLUICE_IOC_TYPE, 4, struct sluice_unmap)
/* Disables the controller and takes DMA from it, until the next open. */
#define SLUICE_IOC_STOP _IOW(SLUICE_IOC_TYPE, 5, struct sluice_header)

#endif
