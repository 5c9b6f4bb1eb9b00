// SPDX-License-Identifier: GPL-2.0
/* mmap() of the controller's registers, and of memory for rings. */
#include <linux/fs.h>
#include <linux/mm.h>
#include <linux/sched.h>

#include "sluice.h"

static void set_flags(struct vm_area_struct *vma, unsigned long flags)
{
#ifdef HAVE_VM_FLAGS_SET
	vm_flags_set(vma, flags);
#else
	vma->vm_flags |= flags;
#endif
}

/*
 * After a revocation, the process gets no SIGBUS. It reads all ones from a
 * dummy page, as from an unplugged drive. The doorbells beyond the first page
 * map to a second dummy page, so that a write to a doorbell cannot change the
 * status that the process reads.
 */
static vm_fault_t fault_registers(struct vm_fault *fault)
{
	struct vm_area_struct *vma = fault->vma;
	struct sluice_client *client = vma->vm_private_data;
	pgprot_t protection = vm_get_page_prot(vma->vm_flags);
	unsigned long frame;
	vm_fault_t result;

	mutex_lock(&client->registers_lock);
	if (client->revoked) {
		frame = page_to_pfn(fault->pgoff ? client->dummy_doorbells :
						   client->dummy_registers);
	} else {
		frame = PHYS_PFN(client->controller->bar_start) + fault->pgoff;
		protection = pgprot_decrypted(pgprot_noncached(protection));
	}
	result = vmf_insert_pfn_prot(vma, fault->address, frame, protection);
	mutex_unlock(&client->registers_lock);
	return result;
}

static const struct vm_operations_struct register_operations = {
	.fault = fault_registers,
};

void sluice_revoke_registers(struct sluice_client *client)
{
	mutex_lock(&client->registers_lock);
	client->revoked = true;
	unmap_mapping_range(client->address_space, SLUICE_MMAP_REGISTERS,
			    client->controller->bar_bytes, true);
	mutex_unlock(&client->registers_lock);
}

static int map_registers(struct sluice_client *client,
			 struct vm_area_struct *vma)
{
	unsigned long pages = PFN_UP(client->controller->bar_bytes);

	if (vma->vm_pgoff >= pages || vma_pages(vma) > pages - vma->vm_pgoff)
		return -EINVAL;

	/* Only page faults map pages, so a revocation cannot miss a page. */
	set_flags(vma, VM_IO | VM_PFNMAP | VM_DONTDUMP);
	vma->vm_page_prot = pgprot_noncached(vma->vm_page_prot);
	vma->vm_private_data = client;
	vma->vm_ops = &register_operations;
	return 0;
}

/*
 * Maps physically contiguous pages. The pages stay allocated for as long as
 * they are mapped or pinned.
 */
static int map_rings(struct sluice_client *client, struct vm_area_struct *vma)
{
	unsigned long bytes = vma->vm_end - vma->vm_start, i;
	unsigned int order = get_order(bytes);
	struct page *pages;
	int error = 0;

	if (bytes > SLUICE_MAX_RING_BYTES)
		return -EINVAL;
	pages = alloc_pages_node(dev_to_node(&client->controller->pdev->dev),
				 GFP_KERNEL_ACCOUNT | __GFP_ZERO |
					 __GFP_RETRY_MAYFAIL | __GFP_NOWARN,
				 order);
	if (!pages)
		return -ENOMEM;

	split_page(pages, order);
	for (i = 0; i < 1UL << order; i++) {
		if (!error && i < vma_pages(vma))
			error = vm_insert_page(
				vma, vma->vm_start + i * PAGE_SIZE, pages + i);
		put_page(pages + i);
	}
	return error;
}

int sluice_mmap(struct file *file, struct vm_area_struct *vma)
{
	struct sluice_client *client = file->private_data;

	if (vma->vm_mm != client->mm)
		return -EPERM;
	if (!(vma->vm_flags & VM_SHARED))
		return -EINVAL;
	if (READ_ONCE(client->controller->owner) != client)
		return -ENODEV;

	set_flags(vma, VM_DONTCOPY | VM_DONTEXPAND);
	if (vma->vm_pgoff == SLUICE_MMAP_RINGS >> PAGE_SHIFT)
		return map_rings(client, vma);
	return map_registers(client, vma);
}
