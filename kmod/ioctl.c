// SPDX-License-Identifier: GPL-2.0
/* Copies ioctl requests in, validates them, and copies the results out. */
#include <linux/fs.h>
#include <linux/sched.h>
#include <linux/uaccess.h>

#include "sluice.h"

/* Keeps page and segment counts well inside 32 bits. */
#define MAX_MAP_BYTES (1ULL << 38)

union request {
	struct sluice_header header;
	struct sluice_info info;
	struct sluice_map map;
	struct sluice_segments segments;
	struct sluice_unmap unmap;
};

static bool is_valid(const struct sluice_map *map)
{
	return !(map->flags & ~SLUICE_MAP_WRITABLE) && map->bytes &&
	       map->bytes <= MAX_MAP_BYTES &&
	       map->start <= U64_MAX - map->bytes &&
	       !((map->start | map->bytes) & (PAGE_SIZE - 1));
}

static int describe(struct sluice_client *client, struct sluice_info *info)
{
	int error = sluice_lock_as_owner(client);

	if (error)
		return error;
	info->register_bytes = client->controller->bar_bytes;
	mutex_unlock(&client->controller->lock);
	return 0;
}

static int stop(struct sluice_client *client)
{
	int error = sluice_lock_as_owner(client);

	if (error)
		return error;
	sluice_stop(client->controller);
	mutex_unlock(&client->controller->lock);
	return 0;
}

static int serve(struct sluice_client *client, unsigned int command,
		 union request *request)
{
	switch (command) {
	case SLUICE_IOC_INFO:
		return describe(client, &request->info);
	case SLUICE_IOC_PIN:
		if (!is_valid(&request->map))
			return -EINVAL;
		return sluice_pin(client, &request->map);
	case SLUICE_IOC_IMPORT:
		if (!is_valid(&request->map))
			return -EINVAL;
		return sluice_import(client, &request->map);
	case SLUICE_IOC_SEGMENTS:
		return sluice_copy_segments(client, &request->segments);
	case SLUICE_IOC_UNMAP:
		if (request->unmap.reserved)
			return -EINVAL;
		return sluice_unmap(client, request->unmap.handle);
	case SLUICE_IOC_STOP:
		return stop(client);
	default:
		/*
		 * The ioctl number is known, but its size or direction is not.
		 */
		return -EINVAL;
	}
}

long sluice_ioctl(struct file *file, unsigned int command,
		  unsigned long argument)
{
	struct sluice_client *client = file->private_data;
	void __user *user = (void __user *)argument;
	size_t size = _IOC_SIZE(command);
	union request request = {};
	int error;

	if (_IOC_TYPE(command) != SLUICE_IOC_TYPE ||
	    _IOC_NR(command) > _IOC_NR(SLUICE_IOC_STOP))
		return -ENOTTY;
	if (current->mm != client->mm)
		return -EPERM;

	/* Check the version first: another version may have other sizes. */
	if (copy_from_user(&request.header, user, sizeof(request.header)))
		return -EFAULT;
	if (request.header.version != SLUICE_UAPI_VERSION)
		return -EPROTO;
	if (request.header.size != size || size > sizeof(request))
		return -EINVAL;
	if (copy_from_user(&request, user, size))
		return -EFAULT;

	error = serve(client, command, &request);
	if (error || !(_IOC_DIR(command) & _IOC_READ))
		return error;
	if (!copy_to_user(user, &request, size))
		return 0;

	/* The caller did not receive the handle, so remove the mapping. */
	if (command == SLUICE_IOC_PIN || command == SLUICE_IOC_IMPORT)
		sluice_unmap(client, request.map.handle);
	return -EFAULT;
}
