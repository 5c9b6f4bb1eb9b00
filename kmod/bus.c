// SPDX-License-Identifier: GPL-2.0
/* Finds out which kind of memory a bus address refers to. */
#include <linux/dma-mapping.h>
#include <linux/iommu.h>
#include <linux/ioport.h>
#include <linux/mm.h>

#include "sluice.h"

static struct iommu_domain *translating_domain(struct device *dev)
{
	struct iommu_domain *domain = iommu_get_domain_for_dev(dev);

	return domain && domain->type != IOMMU_DOMAIN_IDENTITY ? domain : NULL;
}

bool sluice_is_behind_iommu(struct device *dev)
{
	return translating_domain(dev);
}

/*
 * Returns true if DMA to `table` would need cache syncs or bounce buffers. Such
 * memory is unusable, because I/O runs in user space with no system call.
 */
bool sluice_needs_sync(struct device *dev, struct sg_table *table)
{
	struct scatterlist *entry;
	unsigned int i;

	/*
	 * An IOMMU never bounces whole pages, but on older kernels
	 * dma_need_sync() returns true for every device behind an IOMMU.
	 */
	if (sluice_is_behind_iommu(dev))
		return !device_iommu_capable(dev, IOMMU_CAP_CACHE_COHERENCY);

	for_each_sgtable_dma_sg(table, entry, i) {
		if (dma_need_sync(dev, sg_dma_address(entry)))
			return true;
	}
	return false;
}

static phys_addr_t translate(struct iommu_domain *domain, u64 bus_address)
{
	/* Peer-to-peer traffic that stays in a switch has no IOMMU entry. */
	return (domain ? iommu_iova_to_phys(domain, bus_address) : 0) ?:
		       bus_address;
}

/*
 * Where a GPU is coherent with the CPU, as on Grace, NVIDIA's driver adds the
 * GPU's memory to system RAM as driver-managed memory. For any other exporter,
 * driver-managed RAM does not count as device memory.
 */
static bool is_device_memory(phys_addr_t start, u64 bytes, const char *exporter)
{
	if (region_intersects(start, bytes, IORESOURCE_SYSTEM_RAM,
			      IORES_DESC_NONE) == REGION_DISJOINT)
		return true;
	return !strcmp(exporter, "nv_dmabuf") &&
	       region_intersects(start, bytes,
				 IORESOURCE_SYSTEM_RAM |
					 IORESOURCE_SYSRAM_DRIVER_MANAGED,
				 IORES_DESC_NONE) == REGION_INTERSECTS;
}

/*
 * Counts the bytes of a segment that are device memory, by physical address. An
 * exporter may silently have moved its buffer to system memory, and an importer
 * must not use the page pointers in the exporter's table.
 */
u64 sluice_device_bytes(struct device *dev, struct sluice_segment segment,
			const char *exporter)
{
	struct iommu_domain *domain = translating_domain(dev);
	u64 device_bytes = 0, done, run;

	for (done = 0; done < segment.bytes; done += run) {
		u64 bus_address = segment.bus_address + done;
		phys_addr_t start = translate(domain, bus_address);

		run = PAGE_SIZE;
		while (done + run < segment.bytes &&
		       translate(domain, bus_address + run) == start + run)
			run += PAGE_SIZE;

		if (is_device_memory(start, run, exporter))
			device_bytes += run;
		cond_resched();
	}
	return device_bytes;
}
