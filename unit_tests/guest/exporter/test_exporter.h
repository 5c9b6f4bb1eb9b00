/* SPDX-License-Identifier: GPL-2.0 WITH Linux-syscall-note */
/*
 * A mock GPU driver on QEMU's ivshmem device. The memory consists of 64 KiB
 * pages, and no two consecutive pages are adjacent in the BAR.
 */
#ifndef TEST_EXPORTER_H
#define TEST_EXPORTER_H

#include <linux/ioctl.h>
#include <linux/types.h>

#define EXPORTER_NODE "test-exporter"
#define EXPORTER_BYTES (128ULL << 20)
#define EXPORTER_PAGE (64ULL << 10)
#define EXPORTER_BAR_OFFSET(address) ((address) ^ (7 * EXPORTER_PAGE))
/* The page that receives all misdirected DMA. */
#define EXPORTER_SINK 0ULL

/* NOLINTBEGIN(readability-identifier-naming): named as the kernel does */

/* An mmap at mode * EXPORTER_BYTES shows the memory of that mode. */
enum exporter_mode {
	EXPORTER_PEER,
	/* In system memory, although the exporter accepted peer-to-peer. */
	EXPORTER_SYSTEM,
	/* Every other page is in system memory. */
	EXPORTER_MIXED,
	/* In the BAR, but every bus address leads to the sink. */
	EXPORTER_ASTRAY,
	/* The importer's attach, pin or map fails with EOPNOTSUPP. */
	EXPORTER_REFUSES_ATTACH,
	EXPORTER_REFUSES_PIN,
	EXPORTER_REFUSES_MAP,
	EXPORTER_MODES,
};

struct exporter_request {
	__u64 address;
	__u64 bytes;
	__u32 mode;
	__u32 read_only;
};

/* NOLINTEND(readability-identifier-naming) */

/* Returns a dma-buf of whole 4 KiB pages. */
#define EXPORTER_IOC_EXPORT _IOW(0xE6, 0, struct exporter_request)

#endif
