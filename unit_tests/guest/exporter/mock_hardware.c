// SPDX-License-Identifier: GPL-2.0
/* Module parameters that imitate machines which QEMU cannot emulate. */
#include <linux/ioport.h>
#include <linux/module.h>
#include <linux/pci.h>

/* "ADDRESS VENDOR:DEVICE" gives a PCI device the ids of another model. */
static int set_model(const char *text, const struct kernel_param *unused)
{
	unsigned int domain, bus, slot, function;
	struct pci_dev *pdev;
	u16 vendor, device;

	if (sscanf(text, "%x:%x:%x.%x %hx:%hx", &domain, &bus, &slot, &function,
		   &vendor, &device) != 6)
		return -EINVAL;
	pdev = pci_get_domain_bus_and_slot(domain, bus,
					   PCI_DEVFN(slot, function));
	if (!pdev)
		return -ENODEV;
	pdev->vendor = vendor;
	pdev->device = device;
	pci_dev_put(pdev);
	return 0;
}
module_param_call(model, set_model, NULL, NULL, 0200);

/* Marks all RAM as add_memory_driver_managed() marks a coherent GPU's. */
static int set_ram(const char *text, const struct kernel_param *unused)
{
	struct resource *ram;
	bool is_a_drivers;

	if (kstrtobool(text, &is_a_drivers))
		return -EINVAL;
	for (ram = iomem_resource.child; ram; ram = ram->sibling) {
		if (!(ram->flags & IORESOURCE_SYSRAM))
			continue;
		ram->flags &= ~IORESOURCE_SYSRAM_DRIVER_MANAGED;
		if (is_a_drivers)
			ram->flags |= IORESOURCE_SYSRAM_DRIVER_MANAGED;
	}
	return 0;
}
module_param_call(ram_is_a_drivers, set_ram, NULL, NULL, 0200);
