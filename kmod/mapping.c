// SPDX-License-Identifier: GPL-2.0
/* Keeps a client's DMA mappings by handle, and lists their segments. */
#include <linux/mm.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "sluice.h"

/*
 * Splits the mapping's range of its table into segments, merging entries with
 * consecutive bus addresses. Returns the number of segments. Also stores the
 * segments, unless `segments` is NULL.
 */
static int list_segments(const struct sluice_mapping *mapping,
			 struct sluice_segment *segments)
{
	u64 skip = mapping->offset, left = mapping->bytes, end = 0;
	struct scatterlist *entry;
	unsigned int i;
	int count = 0;

	for_each_sgtable_dma_sg(mapping->table, entry, i) {
		u64 skipped = min_t(u64, skip, sg_dma_len(entry));
		u64 start = sg_dma_address(entry) + skipped;
		u64 bytes = min_t(u64, left, sg_dma_len(entry) - skipped);

		skip -= skipped;
		if (!bytes)
			continue;
		if ((start | bytes) & (PAGE_SIZE - 1))
			return -EIO;

		if (!count || start != end) {
			if (segments)
				segments[count].bus_address = start;
			count++;
		}
		if (segments)
			segments[count - 1].bytes += bytes;
		end = start + bytes;
		left -= bytes;
	}
	return left ? -EIO : count;
}

/* The caller frees the result with kvfree(). */
static struct sluice_segment *segments_of(const struct sluice_mapping *mapping)
{
	struct sluice_segment *segments;

	segments = kvcalloc(mapping->segments, sizeof(*segments),
			    GFP_KERNEL_ACCOUNT | __GFP_NOWARN);
	if (segments)
		list_segments(mapping, segments);
	return segments;
}

static int count_device_bytes(struct device *dev,
			      const struct sluice_mapping *mapping, u64 *bytes)
{
	struct sluice_segment *segments = segments_of(mapping);
	u32 i;

	if (!segments)
		return -ENOMEM;
	for (i = 0; i < mapping->segments; i++)
		*bytes += sluice_device_bytes(dev, segments[i],
					      mapping->exporter);
	kvfree(segments);
	return 0;
}

/*
 * Gives the mapping a handle, and fills in the request's output fields. On
 * failure, the caller still owns the mapping.
 */
int sluice_add_mapping(struct sluice_client *client,
		       struct sluice_mapping *mapping,
		       struct sluice_map *request)
{
	struct device *dev = &client->controller->pdev->dev;
	int count, error;

	lockdep_assert_held(&client->controller->lock);
	count = list_segments(mapping, NULL);
	if (count < 0)
		return count;
	mapping->segments = count;
	request->segments = count;

	request->device_bytes = 0;
	if (mapping->exporter) {
		error = count_device_bytes(dev, mapping,
					   &request->device_bytes);
		if (error)
			return error;
	}
	if (request->device_bytes < mapping->bytes &&
	    sluice_needs_sync(dev, mapping->table))
		return -EOPNOTSUPP;

	return xa_alloc(&client->mappings, &request->handle, mapping,
			xa_limit_31b, GFP_KERNEL_ACCOUNT);
}

int sluice_copy_segments(struct sluice_client *client,
			 const struct sluice_segments *request)
{
	struct sluice_segment *segments = NULL;
	struct sluice_mapping *mapping;
	int error = sluice_lock_as_owner(client);

	if (error)
		return error;
	mapping = xa_load(&client->mappings, request->handle);
	if (!mapping)
		error = -ENOENT;
	else if (request->count != mapping->segments)
		error = -EINVAL;
	else
		segments = segments_of(mapping);
	mutex_unlock(&client->controller->lock);
	if (!segments)
		return error ?: -ENOMEM;

	if (copy_to_user(u64_to_user_ptr(request->segments), segments,
			 array_size(request->count, sizeof(*segments))))
		error = -EFAULT;
	kvfree(segments);
	return error;
}

int sluice_unmap(struct sluice_client *client, u32 handle)
{
	struct sluice_mapping *mapping;
	int error = sluice_lock_as_owner(client);

	if (error)
		return error;
	mapping = xa_erase(&client->mappings, handle);
	if (mapping)
		mapping->release(client, mapping);
	else
		error = -ENOENT;
	mutex_unlock(&client->controller->lock);
	return error;
}

/* The caller must have stopped the controller. */
void sluice_unmap_all(struct sluice_client *client)
{
	struct sluice_mapping *mapping;
	unsigned long handle;

	xa_for_each(&client->mappings, handle, mapping) {
		xa_erase(&client->mappings, handle);
		mapping->release(client, mapping);
		cond_resched();
	}
}
