// SPDX-License-Identifier: GPL-2.0
/* Charges host memory to the process, pins it, and maps it for DMA. */
#include <linux/capability.h>
#include <linux/dma-mapping.h>
#include <linux/mm.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>

#include "sluice.h"

/* Limits one call of pin_user_pages_fast(), which runs with interrupts off. */
#define PAGES_PER_CALL 4096UL

struct pinned {
	struct sluice_mapping mapping;
	struct sg_table table;
	struct page **pages;
	unsigned long pages_charged;
	unsigned long pages_pinned;
};

static int charge(struct mm_struct *mm, struct pinned *pinned,
		  unsigned long pages)
{
	u64 total = atomic64_add_return(pages, &mm->pinned_vm);

	pinned->pages_charged = pages;
	if (total > rlimit(RLIMIT_MEMLOCK) >> PAGE_SHIFT &&
	    !capable(CAP_IPC_LOCK))
		return -ENOMEM;
	return 0;
}

static int pin_pages(struct pinned *pinned, const struct sluice_map *request)
{
	unsigned long total = pinned->pages_charged;
	unsigned int flags = FOLL_LONGTERM;

	if (request->flags & SLUICE_MAP_WRITABLE)
		flags |= FOLL_WRITE;
	pinned->pages = kvmalloc_array(total, sizeof(*pinned->pages),
				       GFP_KERNEL_ACCOUNT | __GFP_NOWARN);
	if (!pinned->pages)
		return -ENOMEM;

	while (pinned->pages_pinned < total) {
		unsigned long done = pinned->pages_pinned;
		int count;

		count = pin_user_pages_fast(request->start + done * PAGE_SIZE,
					    min(total - done, PAGES_PER_CALL),
					    flags, pinned->pages + done);
		if (count <= 0)
			return count == -ENOMEM || count == -EINTR ? count :
								     -EFAULT;
		pinned->pages_pinned += count;
		cond_resched();
	}
	return sg_alloc_table_from_pages(&pinned->table, pinned->pages, total,
					 0, request->bytes, GFP_KERNEL);
}

static void free_pinned(struct mm_struct *mm, struct pinned *pinned, bool dirty)
{
	sg_free_table(&pinned->table);
	unpin_user_pages_dirty_lock(pinned->pages, pinned->pages_pinned, dirty);
	atomic64_sub(pinned->pages_charged, &mm->pinned_vm);
	kvfree(pinned->pages);
	kfree(pinned);
}

static void unmap_pages(struct sluice_client *client, struct pinned *pinned)
{
	dma_unmap_sgtable(&client->controller->pdev->dev, &pinned->table,
			  pinned->mapping.direction, 0);
}

static void release_pinned(struct sluice_client *client,
			   struct sluice_mapping *mapping)
{
	struct pinned *pinned = container_of(mapping, struct pinned, mapping);

	unmap_pages(client, pinned);
	free_pinned(client->mm, pinned, mapping->direction != DMA_TO_DEVICE);
}

static int map_pages(struct sluice_client *client, struct pinned *pinned,
		     struct sluice_map *request)
{
	struct device *dev = &client->controller->pdev->dev;
	int error;

	/*
	 * A limit on the mapping size means that the device uses bounce
	 * buffers, which these pages would overflow.
	 */
	if (!sluice_is_behind_iommu(dev) &&
	    dma_max_mapping_size(dev) != SIZE_MAX)
		return -EOPNOTSUPP;

	error = dma_map_sgtable(dev, &pinned->table, pinned->mapping.direction,
				DMA_ATTR_NO_WARN);
	if (error)
		return error;
	error = sluice_add_mapping(client, &pinned->mapping, request);
	if (error)
		unmap_pages(client, pinned);
	return error;
}

int sluice_pin(struct sluice_client *client, struct sluice_map *request)
{
	struct pinned *pinned;
	int error;

	if (request->start + request->bytes > ULONG_MAX)
		return -EFAULT;
	pinned = kzalloc(sizeof(*pinned), GFP_KERNEL_ACCOUNT);
	if (!pinned)
		return -ENOMEM;
	pinned->mapping.table = &pinned->table;
	pinned->mapping.bytes = request->bytes;
	pinned->mapping.direction = sluice_direction(request->flags);
	pinned->mapping.release = release_pinned;

	error = charge(client->mm, pinned, request->bytes >> PAGE_SHIFT);
	if (error)
		goto free;
	/* Pin before locking, since faulting pages in can block for long. */
	error = pin_pages(pinned, request);
	if (error)
		goto free;
	error = sluice_lock_as_owner(client);
	if (error)
		goto free;
	error = map_pages(client, pinned, request);
	mutex_unlock(&client->controller->lock);
	if (!error)
		return 0;

free:
	free_pinned(client->mm, pinned, false);
	return error;
}
