// SPDX-License-Identifier: GPL-2.0
/*
 * Ownership of a controller: open, close, and the exit of the owning process.
 */
#include <linux/capability.h>
#include <linux/fs.h>
#include <linux/module.h>
#include <linux/sched.h>
#include <linux/security.h>
#include <linux/slab.h>

#include "sluice.h"

/* On success the caller holds the controller's lock, and may use the device. */
int sluice_lock_as_owner(struct sluice_client *client)
{
	struct sluice_controller *controller = client->controller;

	/*
	 * Not killable: SLUICE_IOC_STOP must not return before DMA has stopped.
	 */
	mutex_lock(&controller->lock);
	if (controller->owner == client)
		return 0;
	mutex_unlock(&controller->lock);
	return -ENODEV;
}

/* Ends the client's ownership. No other function does. */
void sluice_evict(struct sluice_client *client)
{
	struct sluice_controller *controller = client->controller;

	lockdep_assert_held(&controller->lock);
	/* Revoke first, so the process cannot enable the controller again. */
	sluice_revoke_registers(client);
	sluice_stop(controller);
	sluice_unmap_all(client);
	WRITE_ONCE(controller->owner, NULL);
}

/*
 * Runs when the owning process exits or calls exec, and from
 * mmu_notifier_unregister(). The file's release callback is not enough, because
 * a child process may still hold the descriptor.
 */
static void give_up_controller(struct mmu_notifier *death, struct mm_struct *mm)
{
	struct sluice_client *client =
		container_of(death, struct sluice_client, death);

	if (sluice_lock_as_owner(client))
		return;
	sluice_evict(client);
	mutex_unlock(&client->controller->lock);
}

static const struct mmu_notifier_ops death_operations = {
	.release = give_up_controller,
};

static int take_controller(struct sluice_client *client)
{
	struct sluice_controller *controller = client->controller;
	int error;

	mutex_lock(&controller->lock);
	if (controller->gone)
		error = -ENODEV;
	else if (controller->owner)
		error = -EBUSY;
	else
		error = sluice_allow_dma(controller);
	if (!error)
		WRITE_ONCE(controller->owner, client);
	mutex_unlock(&controller->lock);
	return error;
}

static void free_client(struct sluice_client *client)
{
	if (client->dummy_registers)
		__free_page(client->dummy_registers);
	if (client->dummy_doorbells)
		__free_page(client->dummy_doorbells);
	xa_destroy(&client->mappings);
	sluice_put_controller(client->controller);
	kfree(client);
}

static struct sluice_client *new_client(struct sluice_controller *controller,
					struct file *file)
{
	struct sluice_client *client;

	client = kzalloc(sizeof(*client), GFP_KERNEL_ACCOUNT);
	if (!client)
		return NULL;

	/*
	 * misc_deregister() waits for open() to return, so the driver still
	 * holds its reference to the controller here.
	 */
	kref_get(&controller->references);
	client->controller = controller;
	client->mm = current->mm;
	client->death.ops = &death_operations;
	client->address_space = file->f_mapping;
	xa_init_flags(&client->mappings, XA_FLAGS_ALLOC1);
	mutex_init(&client->registers_lock);

	/* Allocate the dummy pages now, because an unbind cannot fail. */
	client->dummy_registers = alloc_page(GFP_KERNEL_ACCOUNT);
	client->dummy_doorbells = alloc_page(GFP_KERNEL_ACCOUNT | __GFP_ZERO);
	if (!client->dummy_registers || !client->dummy_doorbells) {
		free_client(client);
		return NULL;
	}
	memset(page_address(client->dummy_registers), 0xff, PAGE_SIZE);
	return client;
}

static int sluice_open(struct inode *inode, struct file *file)
{
	struct sluice_controller *controller = container_of(
		file->private_data, struct sluice_controller, node);
	struct sluice_client *client;
	int error;

	if (!capable(CAP_SYS_RAWIO) || !current->mm)
		return -EPERM;
	/*
	 * With no IOMMU, the caller could make the drive overwrite the kernel.
	 */
	if (!sluice_is_behind_iommu(&controller->pdev->dev)) {
		error = security_locked_down(LOCKDOWN_PCI_ACCESS);
		if (error)
			return error;
	}

	client = new_client(controller, file);
	if (!client)
		return -ENOMEM;
	/* Registering the notifier also keeps client->mm allocated. */
	error = mmu_notifier_register(&client->death, client->mm);
	if (error)
		goto free;
	error = take_controller(client);
	if (error)
		goto unregister;
	file->private_data = client;
	return nonseekable_open(inode, file);

unregister:
	mmu_notifier_unregister(&client->death, client->mm);
free:
	free_client(client);
	return error;
}

static int sluice_release(struct inode *inode, struct file *file)
{
	struct sluice_client *client = file->private_data;

	mmu_notifier_unregister(&client->death, client->mm);
	free_client(client);
	return 0;
}

const struct file_operations sluice_file_operations = {
	.owner = THIS_MODULE,
	.open = sluice_open,
	.release = sluice_release,
	.mmap = sluice_mmap,
	.unlocked_ioctl = sluice_ioctl,
	.compat_ioctl = compat_ptr_ioctl,
};
