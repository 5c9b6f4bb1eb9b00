// SPDX-License-Identifier: GPL-2.0
/* Enables and disables a controller's DMA. */
#include <linux/io.h>
#include <linux/iopoll.h>
#include <linux/nvme.h>

#include "sluice.h"

#define POLL_US 1000
#define TIMEOUT_UNIT_US (500 * USEC_PER_MSEC)

static bool is_idle(u32 status)
{
	/* A status of all ones means that the controller has left the bus. */
	return status == U32_MAX || !(status & NVME_CSTS_RDY);
}

static int disable(struct sluice_controller *controller)
{
	void __iomem *registers = controller->registers;
	u32 units, status;
	int error;

	if (pci_channel_offline(controller->pdev))
		return 0;

	units = NVME_CAP_TIMEOUT(readl(registers + NVME_REG_CAP)) + 1;
	writel(0, registers + NVME_REG_CC);
	sluice_pause_after_reset(controller->pdev);
	error = readl_poll_timeout(registers + NVME_REG_CSTS, status,
				   is_idle(status), POLL_US,
				   (u64)units * TIMEOUT_UNIT_US);
	if (error)
		pci_warn(controller->pdev, "did not stop (CSTS %#x)\n", status);
	return error;
}

int sluice_allow_dma(struct sluice_controller *controller)
{
	/* Queues that an earlier owner left would point at freed memory. */
	if (disable(controller))
		return -EIO;
	pci_set_master(controller->pdev);
	return 0;
}

/* When this returns, the controller touches no memory, even if it is hung. */
void sluice_stop(struct sluice_controller *controller)
{
	struct pci_dev *pdev = controller->pdev;

	disable(controller);
	pci_clear_master(pdev);
	if (!pci_device_is_present(pdev))
		return;

	/* PCIe delivers the controller's writes before this read completes. */
	readl(controller->registers + NVME_REG_CSTS);
	if (!pci_wait_for_pending_transaction(pdev))
		pci_warn(pdev, "still has reads pending\n");
}
