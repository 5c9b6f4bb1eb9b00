// SPDX-License-Identifier: GPL-2.0
/* Kbuild compiles each PROBE_X alone, and defines HAVE_X if that works. */
#include <linux/module.h>

#ifdef PROBE_BARE_NAMESPACES
MODULE_IMPORT_NS(DMA_BUF);
#endif

#ifdef PROBE_MOVE_NOTIFY
#include <linux/dma-buf.h>
int probe = offsetof(struct dma_buf_attach_ops, move_notify);
#endif

#ifdef PROBE_PCI_DRIVER_OVERRIDE
#include <linux/pci.h>
int probe = offsetof(struct pci_dev, driver_override);
#endif

#ifdef PROBE_VM_FLAGS_SET
#include <linux/mm.h>
void *probe = vm_flags_set;
#endif
