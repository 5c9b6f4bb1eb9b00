// SPDX-License-Identifier: GPL-2.0
/* For the guest only: the module has one device, and cannot be unloaded. */
#include <linux/dma-buf.h>
#include <linux/dma-mapping.h>
#include <linux/dma-resv.h>
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/nvme.h>
#include <linux/pci.h>
#include <linux/uaccess.h>
#include <linux/version.h>

#include "test_exporter.h"

MODULE_IMPORT_NS(DMA_BUF);

static phys_addr_t bar;
static struct page *system_pages[EXPORTER_BYTES / EXPORTER_PAGE];

/* What importers hold now, for the tests to read in /sys/module. */
static int buffers, attachments, pins, maps;
module_param(buffers, int, 0444);
module_param(attachments, int, 0444);
module_param(pins, int, 0444);
module_param(maps, int, 0444);
/* How often memory was unmapped from a controller that had not been stopped. */
static int live_unmaps;
module_param(live_unmaps, int, 0444);

static bool poses_as_nvidia;
module_param(poses_as_nvidia, bool, 0644);

static void count(int *counter, int change)
{
	kernel_param_lock(THIS_MODULE);
	*counter += change;
	kernel_param_unlock(THIS_MODULE);
}

static bool is_in_system(u32 mode, u64 address)
{
	return mode == EXPORTER_SYSTEM ||
	       (mode == EXPORTER_MIXED && (address & EXPORTER_PAGE));
}

static phys_addr_t place_of(u32 mode, u64 address)
{
	if (!is_in_system(mode, address))
		return bar + EXPORTER_BAR_OFFSET(address);
	return page_to_phys(system_pages[address / EXPORTER_PAGE]) +
	       address % EXPORTER_PAGE;
}

static struct exporter_request *export_of(struct dma_buf_attachment *attachment)
{
	return attachment->dmabuf->priv;
}

static int attach(struct dma_buf *buffer, struct dma_buf_attachment *attachment)
{
	if (export_of(attachment)->mode == EXPORTER_REFUSES_ATTACH ||
	    !attachment->peer2peer || !dev_is_pci(attachment->dev))
		return -EOPNOTSUPP;
	count(&attachments, 1);
	return 0;
}

static void detach(struct dma_buf *buffer, struct dma_buf_attachment *unused)
{
	count(&attachments, -1);
}

static int pin(struct dma_buf_attachment *attachment)
{
	WARN_ON(!dma_resv_is_locked(attachment->dmabuf->resv));
	if (export_of(attachment)->mode == EXPORTER_REFUSES_PIN)
		return -EOPNOTSUPP;
	count(&pins, 1);
	return 0;
}

static void unpin(struct dma_buf_attachment *attachment)
{
	WARN_ON(!dma_resv_is_locked(attachment->dmabuf->resv));
	count(&pins, -1);
}

/* The entries get no page pointers, since an importer may not rely on any. */
static struct sg_table *map(struct dma_buf_attachment *attachment,
			    enum dma_data_direction direction)
{
	struct exporter_request *export = export_of(attachment);
	u64 address = export->address, end = address + export->bytes;
	struct device *dev = attachment->dev;
	struct scatterlist *entry;
	struct sg_table *table;
	unsigned int i;

	if (export->mode == EXPORTER_REFUSES_MAP)
		return ERR_PTR(-EOPNOTSUPP);
	table = kzalloc(sizeof(*table), GFP_KERNEL | __GFP_NOFAIL);
	sg_alloc_table(table,
		       DIV_ROUND_UP(end, EXPORTER_PAGE) -
			       address / EXPORTER_PAGE,
		       GFP_KERNEL | __GFP_NOFAIL);

	for_each_sgtable_dma_sg(table, entry, i) {
		u64 within = address % EXPORTER_PAGE;
		u64 bytes = min(end - address, EXPORTER_PAGE - within);
		phys_addr_t place = place_of(export->mode, address);
		dma_addr_t bus;

		if (export->mode == EXPORTER_ASTRAY)
			place = place_of(export->mode, EXPORTER_SINK + within);
		if (is_in_system(export->mode, address))
			bus = dma_map_page(dev, pfn_to_page(PHYS_PFN(place)), 0,
					   bytes, direction);
		else
			bus = dma_map_resource(dev, place, bytes, direction, 0);
		WARN_ON(dma_mapping_error(dev, bus));
		sg_dma_address(entry) = bus;
		sg_dma_len(entry) = bytes;
		address += bytes;
	}
	count(&maps, 1);
	return table;
}

static bool is_live(struct pci_dev *controller)
{
	void __iomem *registers = pci_iomap(controller, 0, PAGE_SIZE);
	u32 status = readl(registers + NVME_REG_CSTS);
	u16 command;

	pci_iounmap(controller, registers);
	pci_read_config_word(controller, PCI_COMMAND, &command);
	return (status & NVME_CSTS_RDY) || (command & PCI_COMMAND_MASTER);
}

static void unmap(struct dma_buf_attachment *attachment, struct sg_table *table,
		  enum dma_data_direction direction)
{
	struct exporter_request *export = export_of(attachment);
	struct device *dev = attachment->dev;
	u64 address = export->address;
	struct scatterlist *entry;
	unsigned int i;

	count(&live_unmaps, is_live(to_pci_dev(dev)));
	for_each_sgtable_dma_sg(table, entry, i) {
		if (is_in_system(export->mode, address))
			dma_unmap_page(dev, sg_dma_address(entry),
				       sg_dma_len(entry), direction);
		else
			dma_unmap_resource(dev, sg_dma_address(entry),
					   sg_dma_len(entry), direction, 0);
		address += sg_dma_len(entry);
	}
	sg_free_table(table);
	kfree(table);
	count(&maps, -1);
}

static void release(struct dma_buf *buffer)
{
	kfree(buffer->priv);
	count(&buffers, -1);
}

static const struct dma_buf_ops buffer_operations = {
	.attach = attach,
	.detach = detach,
	.pin = pin,
	.unpin = unpin,
	.map_dma_buf = map,
	.unmap_dma_buf = unmap,
	.release = release,
};

static long export_memory(struct file *file, unsigned int command,
			  unsigned long argument)
{
	DEFINE_DMA_BUF_EXPORT_INFO(info);
	struct exporter_request request;
	struct dma_buf *buffer;
	int fd;

	if (command != EXPORTER_IOC_EXPORT)
		return -ENOTTY;
	if (copy_from_user(&request, (void __user *)argument, sizeof(request)))
		return -EFAULT;
	if (!request.bytes || request.bytes > EXPORTER_BYTES ||
	    request.address > EXPORTER_BYTES - request.bytes ||
	    !PAGE_ALIGNED(request.address | request.bytes))
		return -EINVAL;

	if (poses_as_nvidia)
		info.exp_name = "nv_dmabuf";
	info.ops = &buffer_operations;
	info.size = request.bytes;
	info.flags = request.read_only ? O_RDONLY : O_RDWR;
	info.priv =
		kmemdup(&request, sizeof(request), GFP_KERNEL | __GFP_NOFAIL);
	buffer = dma_buf_export(&info);
	if (IS_ERR(buffer)) {
		kfree(info.priv);
		return PTR_ERR(buffer);
	}
	count(&buffers, 1);
	fd = dma_buf_fd(buffer, O_CLOEXEC);
	if (fd < 0)
		dma_buf_put(buffer);
	return fd;
}

static vm_fault_t fault_memory(struct vm_fault *fault)
{
	u64 offset = PFN_PHYS(fault->pgoff);
	phys_addr_t place =
		place_of(offset / EXPORTER_BYTES, offset % EXPORTER_BYTES);

	return vmf_insert_pfn(fault->vma, fault->address, PHYS_PFN(place));
}

static const struct vm_operations_struct memory_operations = {
	.fault = fault_memory,
};

static int mmap_memory(struct file *file, struct vm_area_struct *vma)
{
	if (!(vma->vm_flags & VM_SHARED))
		return -EINVAL;
#if LINUX_VERSION_CODE >= KERNEL_VERSION(6, 3, 0)
	vm_flags_set(vma, VM_IO | VM_PFNMAP);
#else
	vma->vm_flags |= VM_IO | VM_PFNMAP;
#endif
	vma->vm_ops = &memory_operations;
	return 0;
}

static const struct file_operations node_operations = {
	.owner = THIS_MODULE,
	.unlocked_ioctl = export_memory,
	.mmap = mmap_memory,
};

static struct miscdevice node = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = EXPORTER_NODE,
	.fops = &node_operations,
};

static int __init start(void)
{
	struct pci_dev *ivshmem =
		pci_get_device(PCI_VENDOR_ID_REDHAT_QUMRANET, 0x1110, NULL);
	unsigned int i;

	if (!ivshmem || pci_resource_len(ivshmem, 2) != EXPORTER_BYTES ||
	    pci_enable_device_mem(ivshmem))
		return -ENODEV;
	bar = pci_resource_start(ivshmem, 2);
	for (i = 0; i < ARRAY_SIZE(system_pages); i++) {
		system_pages[i] = alloc_pages(GFP_KERNEL | __GFP_COMP,
					      get_order(EXPORTER_PAGE));
		if (!system_pages[i])
			return -ENOMEM;
	}
	return misc_register(&node);
}
module_init(start);

MODULE_DESCRIPTION("Exports an ivshmem BAR as dma-bufs, for Sluice's tests");
MODULE_LICENSE("GPL");
