/* SPDX-License-Identifier: GPL-2.0 WITH Linux-syscall-note */
/*
 * The user-space interface of sluice.ko. Each bound controller has the device
 * node /dev/sluice-ADDRESS. The node can be open only once at a time, and
 * opening it needs CAP_SYS_RAWIO. Opening the node enables the controller's
 * DMA.
 */
#ifndef SLUICE_UAPI_H
#define SLUICE_UAPI_H

#include <linux/ioctl.h>
#include <linux/types.h>

#define SLUICE_UAPI_VERSION 1
#define SLUICE_NODE_PREFIX "sluice-"

/*
 * Offsets for mmap() with MAP_SHARED. A forked child inherits neither mapping.
 *
 * SLUICE_MMAP_REGISTERS maps the controller's registers. After an unbind, the
 * registers read as all ones, and writes to the doorbells have no effect.
 *
 * Each mapping at SLUICE_MMAP_RINGS is new, zeroed memory. SLUICE_IOC_PIN gives
 * that memory consecutive bus addresses.
 */
#define SLUICE_MMAP_REGISTERS 0ULL
#define SLUICE_MMAP_RINGS (1ULL << 40)
#define SLUICE_MAX_RING_BYTES (1U << 20)

/*
 * Every request starts with this header. Every ioctl fails with
 *   EPROTO  for another version,
 *   EINVAL  for another size, an unknown flag or a reserved field that is set,
 *   EPERM   in a process other than the one that opened the node,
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
 * Maps whole pages for the controller's DMA, until SLUICE_IOC_UNMAP.
 *
 * For SLUICE_IOC_PIN, `start` is a user address, and `dma_buf` is ignored.
 *   ENOMEM      RLIMIT_MEMLOCK would be exceeded
 *   EFAULT      the range cannot be pinned with the requested access
 *   EOPNOTSUPP  DMA to the range would be bounced, or is not coherent
 * For SLUICE_IOC_IMPORT, `start` is an offset into `dma_buf`. The call passes
 * on the exporter's errors. The descriptor may be closed afterwards.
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
 * Copies the segments of a mapping to user space. The segments cover the
 * mapping in order, and adjacent segments with consecutive bus addresses are
 * merged. Fails with ENOENT for an unknown handle, and with EINVAL if `count`
 * is not the mapping's number of segments.
 */
struct sluice_segments {
	struct sluice_header header;
	__u32 handle;
	__u32 count;
	__u64 segments; /* the address of `count` struct sluice_segment */
};

/*
 * Removes a mapping, which no command in flight may still use. Fails with
 * ENOENT for an unknown handle.
 */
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
/* Disables the controller and its DMA until the node is opened again. */
#define SLUICE_IOC_STOP _IOW(SLUICE_IOC_TYPE, 5, struct sluice_header)

#endif
