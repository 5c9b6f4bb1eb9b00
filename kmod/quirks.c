// SPDX-License-Identifier: GPL-2.0
/* Workarounds for particular drive models that the module needs too. */
#include <linux/delay.h>

#include "sluice.h"

/* The library's nvme/quirks.cpp names these models. */
static const struct pci_device_id slow_to_reset[] = {
	{ PCI_DEVICE(0x144d, 0xa821) }, { PCI_DEVICE(0x144d, 0xa822) },
	{ PCI_DEVICE(0x144d, 0xa826) }, { PCI_DEVICE(0x1bb1, 0x0100) },
	{ PCI_DEVICE(0x1c58, 0x0003) }, { PCI_DEVICE(0x1c58, 0x0023) },
	{ PCI_DEVICE(0x1c5f, 0x0540) }, {}
};

static const struct pci_device_id with_48_bits[] = {
	{ PCI_DEVICE(0x1d0f, 0x0061) },
	{ PCI_DEVICE(0x1d0f, 0x0065) },
	{ PCI_DEVICE(0x1d0f, 0x8061) },
	{ PCI_DEVICE(0x1d0f, 0xcd00) },
	{ PCI_DEVICE(0x1d0f, 0xcd01) },
	{ PCI_DEVICE(0x1d0f, 0xcd02) },
	{}
};

unsigned int sluice_address_bits(struct pci_dev *pdev)
{
	return pci_match_id(with_48_bits, pdev) ? 48 : 64;
}

/* These drives can hang if their status is read too soon after a reset. */
void sluice_pause_after_reset(struct pci_dev *pdev)
{
	if (pci_match_id(slow_to_reset, pdev))
		msleep(2500);
}
