"""Opens a series as ParaView does, with VTK's XDMF reader."""

import numpy as np
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkCommonExecutionModel import vtkStreamingDemandDrivenPipeline as Pipeline
from vtkmodules.vtkFiltersCore import vtkCellCenters
from vtkmodules.vtkIOXdmf2 import vtkXdmfReader


def meshes_in(data):
    if not data.IsA("vtkMultiBlockDataSet"):
        return [data]
    blocks = [data.GetBlock(number) for number in range(data.GetNumberOfBlocks())]
    return [mesh for block in blocks if block is not None for mesh in meshes_in(block)]


def points_of(mesh):
    return np.array([mesh.GetPoint(number) for number in range(mesh.GetNumberOfPoints())])


def arrays_on(mesh):
    centres = vtkCellCenters()
    centres.SetInputData(mesh)
    centres.Update()
    for data, places in (mesh.GetPointData(), mesh), (mesh.GetCellData(), centres.GetOutput()):
        for number in range(data.GetNumberOfArrays()):
            array = data.GetArray(number)
            yield array.GetName(), (points_of(places), vtk_to_numpy(array).copy())


def read_series(index):
    """Returns, per time step, the positions and the values of each array by name."""
    reader = vtkXdmfReader()
    reader.SetFileName(str(index))
    reader.UpdateInformation()
    steps = {}
    for time in reader.GetOutputInformation(0).Get(Pipeline.TIME_STEPS()) or ():
        reader.UpdateTimeStep(time)
        meshes = meshes_in(reader.GetOutputDataObject(0))
        steps[time] = dict(entry for mesh in meshes for entry in arrays_on(mesh))
    return steps
