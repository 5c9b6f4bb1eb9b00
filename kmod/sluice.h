/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Lock order:
 *
 *   misc_mtx -> controller.lock -> dma_resv
 *               controller.lock -> client.registers_lock
 *   misc_mtx -> mmap_lock       -> client.registers_lock
 *
 * Nothing touches user memory or takes mmap_lock under controller.lock, so a
 * process that is stuck in a page fault cannot hold up an unbind.
 */
#ifndef SLUICE_H
#define SLUICE_H

#include <linux/kref.h>
#include <linux/miscdevice.h>
#include <linux/mmu_notifier.h>
#include <linux/mutex.h>
#include <linux/pci.h>
#include <linux/scatterlist.h>
#include <linux/xarray.h>

#include "features.h"
#include "sluice_uapi.h"

#define SLUICE_DOORBELLS 0x1000

/*
 * A PCI device that is bound to this driver. An open file keeps this structure
 * allocated after an unbind, but can no longer use the hardware.
 */
struct sluice_controller {
	struct kref references;
	struct pci_dev *pdev;
	void __iomem *registers;
	resource_size_t bar_start;
	resource_size_t bar_bytes;
	struct resource rest_of_page;
	struct miscdevice node;
	char node_name[32];

	/* Guards the fields below, the hardware, and the owner's mappings. */
	struct mutex lock;
	struct sluice_client *owner;
	bool gone;
};

/*
 * An open file of the device node. The client owns the controller from open()
 * until sluice_evict().
 */
struct sluice_client {
	struct sluice_controller *controller;
	struct mm_struct *mm;
	struct mmu_notifier death;
	struct xarray mappings;

	/* Stops a page fault from mapping the BAR during a revocation. */
	struct mutex registers_lock;
	bool revoked;
	struct address_space *address_space;
	struct page *dummy_registers;
	struct page *dummy_doorbells;
};

/*
 * Memory that is mapped for DMA: `bytes` bytes, starting `offset` bytes into
 * `table`.
 */
struct sluice_mapping {
	struct sg_table *table;
	u64 offset;
	u64 bytes;
	enum dma_data_direction direction;
	u32 segments;
	/* The name of a dma-buf's exporter, or NULL for a process's memory. */
	const char *exporter;
	void (*release)(struct sluice_client *client,
			struct sluice_mapping *mapping);
};

static inline enum dma_data_direction sluice_direction(u32 flags)
{
	return flags & SLUICE_MAP_WRITABLE ? DMA_BIDIRECTIONAL : DMA_TO_DEVICE;
}

/* bus.c */
bool sluice_is_behind_iommu(struct device *dev);
bool sluice_needs_sync(struct device *dev, struct sg_table *table);
u64 sluice_device_bytes(struct device *dev, struct sluice_segment segment,
			const char *exporter);

/* client.c */
extern const struct file_operations sluice_file_operations;
int sluice_lock_as_owner(struct sluice_client *client);
void sluice_evict(struct sluice_client *client);

/* controller.c */
int sluice_allow_dma(struct sluice_controller *controller);
void sluice_stop(struct sluice_controller *controller);

/* driver.c */
void sluice_put_controller(struct sluice_controller *controller);

/* import.c */
int sluice_import(struct sluice_client *client, struct sluice_map *request);

/* ioctl.c */
long sluice_ioctl(struct file *file, unsigned int command,
		  unsigned long argument);

/* mapping.c */
int sluice_add_mapping(struct sluice_client *client,
		       struct sluice_mapping *mapping,
		       struct sluice_map *request);
int sluice_copy_segments(struct sluice_client *client,
			 const struct sluice_segments *request);
int sluice_unmap(struct sluice_client *client, u32 handle);
void sluice_unmap_all(struct sluice_client *client);

/* mmap.c */
int sluice_mmap(struct file *file, struct vm_area_struct *vma);
void sluice_revoke_registers(struct sluice_client *client);

/* pin.c */
int sluice_pin(struct sluice_client *client, struct sluice_map *request);

/* quirks.c */
unsigned int sluice_address_bits(struct pci_dev *pdev);
void sluice_pause_after_reset(struct pci_dev *pdev);

#endif
