// SPDX-License-Identifier: GPL-2.0
/* The PCI driver: binding, unbinding and power transitions. */
#include <linux/dma-mapping.h>
#include <linux/module.h>
#include <linux/slab.h>

#include "sluice.h"

static void free_controller(struct kref *references)
{
	struct sluice_controller *controller =
		container_of(references, struct sluice_controller, references);

	pci_dev_put(controller->pdev);
	kfree(controller);
}

void sluice_put_controller(struct sluice_controller *controller)
{
	kref_put(&controller->references, free_controller);
}

/*
 * Only a device with driver_override set may bind. A write to new_id also
 * causes a probe, and would otherwise claim every drive of one model.
 */
static bool was_asked_for(struct pci_dev *pdev)
{
#ifdef HAVE_PCI_DRIVER_OVERRIDE
	return pdev->driver_override;
#else
	return device_has_driver_override(&pdev->dev);
#endif
}

static bool has_mappable_registers(struct pci_dev *pdev)
{
	return (pci_resource_flags(pdev, 0) & IORESOURCE_MEM) &&
	       pci_resource_len(pdev, 0) > SLUICE_DOORBELLS &&
	       PAGE_ALIGNED(pci_resource_start(pdev, 0));
}

/*
 * With 64 KiB pages, a BAR can be smaller than a page. A process maps the whole
 * page, so the rest of the page is reserved to keep other devices out.
 */
static int reserve_rest_of_page(struct sluice_controller *controller)
{
	struct resource *bar = &controller->pdev->resource[0];
	struct resource *rest = &controller->rest_of_page;
	int error;

	if (PAGE_ALIGNED(controller->bar_bytes))
		return 0;
	rest->name = KBUILD_MODNAME;
	rest->start = bar->end + 1;
	rest->end = bar->end | (PAGE_SIZE - 1);
	rest->flags = bar->flags;
	error = request_resource(bar->parent, rest);
	if (error)
		pci_err(controller->pdev, "its registers share a page\n");
	return error;
}

static void release_regions(struct sluice_controller *controller)
{
	if (controller->rest_of_page.parent)
		release_resource(&controller->rest_of_page);
	pci_release_mem_regions(controller->pdev);
}

static struct sluice_controller *new_controller(struct pci_dev *pdev)
{
	struct sluice_controller *controller;

	controller = kzalloc(sizeof(*controller), GFP_KERNEL);
	if (!controller)
		return NULL;

	kref_init(&controller->references);
	mutex_init(&controller->lock);
	controller->pdev = pci_dev_get(pdev);
	controller->bar_start = pci_resource_start(pdev, 0);
	controller->bar_bytes = pci_resource_len(pdev, 0);
	snprintf(controller->node_name, sizeof(controller->node_name),
		 SLUICE_NODE_PREFIX "%s", pci_name(pdev));
	controller->node.name = controller->node_name;
	controller->node.minor = MISC_DYNAMIC_MINOR;
	controller->node.mode = 0600;
	controller->node.fops = &sluice_file_operations;
	controller->node.parent = &pdev->dev;
	return controller;
}

static int sluice_probe(struct pci_dev *pdev, const struct pci_device_id *id)
{
	struct sluice_controller *controller;
	int error;

	if (!was_asked_for(pdev) || pdev->class != PCI_CLASS_STORAGE_EXPRESS ||
	    !has_mappable_registers(pdev))
		return -ENODEV;

	error = dma_set_mask_and_coherent(
		&pdev->dev, DMA_BIT_MASK(sluice_address_bits(pdev)));
	if (error)
		return error;
	dma_set_max_seg_size(&pdev->dev, UINT_MAX);
	/*
	 * Clear the mask that Linux's nvme driver leaves set. The mask would
	 * only waste IOVAs.
	 */
	dma_set_min_align_mask(&pdev->dev, 0);

	controller = new_controller(pdev);
	if (!controller)
		return -ENOMEM;
	error = pci_enable_device_mem(pdev);
	if (error)
		goto put;
	error = pci_request_mem_regions(pdev, KBUILD_MODNAME);
	if (error)
		goto disable;
	error = reserve_rest_of_page(controller);
	if (error)
		goto release;
	controller->registers = pci_iomap(pdev, 0, SLUICE_DOORBELLS);
	if (!controller->registers) {
		error = -ENOMEM;
		goto release;
	}

	/* Disable INTx: every queue is polled, and the line may be shared. */
	pci_intx(pdev, 0);
	sluice_stop(controller);

	pci_set_drvdata(pdev, controller);
	error = misc_register(&controller->node);
	if (!error)
		return 0;

	pci_iounmap(pdev, controller->registers);
release:
	release_regions(controller);
disable:
	pci_disable_device(pdev);
put:
	sluice_put_controller(controller);
	return error;
}

/*
 * At shutdown, this stops the controller from writing into a kernel that kexec
 * starts.
 */
static void sluice_shutdown(struct pci_dev *pdev)
{
	struct sluice_controller *controller = pci_get_drvdata(pdev);

	mutex_lock(&controller->lock);
	controller->gone = true;
	if (controller->owner)
		sluice_evict(controller->owner);
	mutex_unlock(&controller->lock);
}

static void sluice_remove(struct pci_dev *pdev)
{
	struct sluice_controller *controller = pci_get_drvdata(pdev);

	misc_deregister(&controller->node);
	sluice_shutdown(pdev);
	pci_iounmap(pdev, controller->registers);
	release_regions(controller);
	pci_disable_device(pdev);
	sluice_put_controller(controller);
}

/*
 * Rejects system sleep while the controller has an owner. Sleep would destroy
 * the queues, which only the owning process can create again. Processes are
 * frozen by now, so no open() can follow this check.
 */
static int sluice_prepare_sleep(struct device *dev)
{
	struct sluice_controller *controller = dev_get_drvdata(dev);

	return READ_ONCE(controller->owner) ? -EBUSY : 0;
}

static const struct dev_pm_ops sluice_power_operations = {
	.prepare = sluice_prepare_sleep,
};

static struct pci_driver sluice_driver = {
	.name = KBUILD_MODNAME,
	.probe = sluice_probe,
	.remove = sluice_remove,
	.shutdown = sluice_shutdown,
	.driver.pm = &sluice_power_operations,
};
module_pci_driver(sluice_driver);

MODULE_DESCRIPTION("NVMe from user space, with DMA into host and GPU memory");
MODULE_LICENSE("GPL");
