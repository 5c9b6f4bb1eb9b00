// SPDX-License-Identifier: GPL-2.0
/* Imports another driver's memory as a dma-buf, and pins the buffer. */
#include <linux/dma-buf.h>
#include <linux/dma-resv.h>
#include <linux/module.h>
#include <linux/slab.h>

#include "sluice.h"

#ifdef HAVE_BARE_NAMESPACES
MODULE_IMPORT_NS(DMA_BUF);
#else
MODULE_IMPORT_NS("DMA_BUF");
#endif

#define MOVE_TIMEOUT (10 * HZ)

struct imported {
	struct sluice_mapping mapping;
	struct dma_buf_attachment *attachment;
};

#ifdef HAVE_MOVE_NOTIFY
/* These kernels require the callback, though a pinned buffer never moves. */
static void ignore_move(struct dma_buf_attachment *attachment)
{
}
#endif

/* Only a dynamic importer can ask for peer-to-peer. */
static const struct dma_buf_attach_ops attach_operations = {
	.allow_peer2peer = true,
#ifdef HAVE_MOVE_NOTIFY
	.move_notify = ignore_move,
#endif
};

static int pin_and_map(struct imported *imported)
{
	struct dma_buf_attachment *attachment = imported->attachment;
	struct dma_resv *reservation = attachment->dmabuf->resv;
	struct sg_table *table;
	int error;

	dma_resv_lock(reservation, NULL);
	error = dma_buf_pin(attachment);
	if (error)
		goto unlock;
	table = dma_buf_map_attachment(attachment, imported->mapping.direction);
	if (IS_ERR(table)) {
		error = PTR_ERR(table);
		dma_buf_unpin(attachment);
		goto unlock;
	}
	imported->mapping.table = table;
unlock:
	dma_resv_unlock(reservation);
	return error;
}

static void unmap_and_unpin(struct imported *imported)
{
	struct dma_buf_attachment *attachment = imported->attachment;

	dma_resv_lock(attachment->dmabuf->resv, NULL);
	dma_buf_unmap_attachment(attachment, imported->mapping.table,
				 imported->mapping.direction);
	dma_buf_unpin(attachment);
	dma_resv_unlock(attachment->dmabuf->resv);
}

/* Pinning may have started a move, which a dynamic importer must wait for. */
static int await_move(struct dma_buf *buffer)
{
	long left = dma_resv_wait_timeout(buffer->resv, DMA_RESV_USAGE_KERNEL,
					  true, MOVE_TIMEOUT);

	if (left < 0)
		return left;
	return left ? 0 : -ETIMEDOUT;
}

static void release_imported(struct sluice_client *client,
			     struct sluice_mapping *mapping)
{
	struct imported *imported =
		container_of(mapping, struct imported, mapping);
	struct dma_buf *buffer = imported->attachment->dmabuf;

	unmap_and_unpin(imported);
	dma_buf_detach(buffer, imported->attachment);
	dma_buf_put(buffer);
	kfree(imported);
}

static int attach(struct sluice_client *client, struct dma_buf *buffer,
		  struct sluice_map *request)
{
	struct imported *imported;
	int error;

	imported = kzalloc(sizeof(*imported), GFP_KERNEL_ACCOUNT);
	if (!imported)
		return -ENOMEM;
	imported->mapping.offset = request->start;
	imported->mapping.bytes = request->bytes;
	imported->mapping.direction = sluice_direction(request->flags);
	imported->mapping.exporter = buffer->exp_name ?: "";
	imported->mapping.release = release_imported;

	/*
	 * Attach the real PCI device, so that the exporter can check whether
	 * peer-to-peer DMA to that device works.
	 */
	imported->attachment =
		dma_buf_dynamic_attach(buffer, &client->controller->pdev->dev,
				       &attach_operations, imported);
	if (IS_ERR(imported->attachment)) {
		error = PTR_ERR(imported->attachment);
		goto free;
	}
	error = pin_and_map(imported);
	if (error)
		goto detach;
	error = await_move(buffer);
	if (error)
		goto unmap;
	error = sluice_add_mapping(client, &imported->mapping, request);
	if (!error)
		return 0;

unmap:
	unmap_and_unpin(imported);
detach:
	dma_buf_detach(buffer, imported->attachment);
free:
	kfree(imported);
	return error;
}

static int check_access(struct dma_buf *buffer,
			const struct sluice_map *request)
{
	if ((request->flags & SLUICE_MAP_WRITABLE) &&
	    !(buffer->file->f_mode & FMODE_WRITE))
		return -EBADF;
	return request->start + request->bytes > buffer->size ? -EINVAL : 0;
}

int sluice_import(struct sluice_client *client, struct sluice_map *request)
{
	struct dma_buf *buffer = dma_buf_get(request->dma_buf);
	int error;

	if (IS_ERR(buffer))
		return -EBADF;
	error = check_access(buffer, request);
	if (error)
		goto put;
	error = sluice_lock_as_owner(client);
	if (error)
		goto put;
	error = attach(client, buffer, request);
	mutex_unlock(&client->controller->lock);
	if (!error)
		return 0;

put:
	dma_buf_put(buffer);
	return error;
}
