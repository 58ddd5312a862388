package main

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/vmware/govmomi/object"
	"github.com/vmware/govmomi/property"
	"github.com/vmware/govmomi/session"
	"github.com/vmware/govmomi/simulator"
	"github.com/vmware/govmomi/vim25"
	"github.com/vmware/govmomi/vim25/mo"
	"github.com/vmware/govmomi/vim25/soap"
	"github.com/vmware/govmomi/vim25/types"
)

const firstDatastore = "[LocalDS_0]"

var (
	seeds atomic.Uint32
	// vCenter keeps three characters of a name escaped.
	escaped   = strings.NewReplacer("%", "%25", "/", "%2f", `\`, "%5c")
	unescaped = strings.NewReplacer("%25", "%", "%2f", "/", "%5c", `\`)
)

// admin does what vCenter's administrator would. Its login bypasses the front.
type admin struct {
	registry *simulator.Registry
	client   *vim25.Client
	session  string
}

func newAdmin(ctx context.Context, registry *simulator.Registry, server *url.URL) (*admin, error) {
	client, err := vim25.NewClient(ctx, soap.NewClient(server, false))
	if err != nil {
		return nil, err
	}
	manager := session.NewManager(client)
	if err := manager.Login(ctx, server.User); err != nil {
		return nil, err
	}
	own, err := manager.UserSession(ctx)
	if err != nil {
		return nil, err
	}
	return &admin{registry, client, own.Key}, nil
}

// sessions lists the logins other than the administrator's.
func (a *admin) sessions(ctx context.Context) ([]string, error) {
	var manager mo.SessionManager
	err := property.DefaultCollector(a.client).
		RetrieveOne(ctx, *a.client.ServiceContent.SessionManager, []string{"sessionList"}, &manager)
	keys := []string{}
	for _, login := range manager.SessionList {
		if login.Key != a.session {
			keys = append(keys, login.Key)
		}
	}
	return keys, err
}

func (a *admin) endSessions(ctx context.Context) error {
	keys, err := a.sessions(ctx)
	if err != nil {
		return err
	}
	return session.NewManager(a.client).TerminateSession(ctx, keys)
}

type seed struct {
	Name        string
	Template    bool
	KubeVersion string
	Notes       string
	Snapshots   []string
}

// add makes a stopped VM or a template, with a disk of 10 GiB and one interface.
func (a *admin) add(ctx context.Context, wanted seed) error {
	folder, err := a.folderWithout(ctx, escaped.Replace(wanted.Name))
	if err != nil {
		return err
	}
	spec, err := hardware(wanted)
	if err != nil {
		return err
	}
	cluster := a.registry.Any("ClusterComputeResource").(*simulator.ClusterComputeResource)
	task, err := folder.CreateVM(ctx, spec, object.NewResourcePool(a.client, *cluster.ResourcePool), nil)
	if err != nil {
		return err
	}
	info, err := task.WaitForResult(ctx)
	if err != nil {
		return err
	}
	vm := object.NewVirtualMachine(a.client, info.Result.(types.ManagedObjectReference))
	// Named only now: the simulator fails to create a VM whose name it has to escape.
	change := types.VirtualMachineConfigSpec{Name: escaped.Replace(wanted.Name)}
	if wanted.KubeVersion != "" {
		// As in an OVA from image-builder, the version is the property's default value.
		stamp := types.VAppPropertySpec{
			ArrayUpdateSpec: types.ArrayUpdateSpec{Operation: types.ArrayUpdateOperationAdd},
			Info:            &types.VAppPropertyInfo{Key: 1, Id: "KUBERNETES_SEMVER", DefaultValue: wanted.KubeVersion},
		}
		change.VAppConfig = &types.VmConfigSpec{Property: []types.VAppPropertySpec{stamp}}
	}
	if err := finish(vm.Reconfigure(ctx, change)); err != nil {
		return err
	}
	for _, name := range wanted.Snapshots {
		if err := finish(vm.CreateSnapshot(ctx, name, "", false, false)); err != nil {
			return err
		}
	}
	if wanted.Template {
		return vm.MarkAsTemplate(ctx)
	}
	return nil
}

// folderWithout gives the top VM folder, or a new one if that holds the name already.
func (a *admin) folderWithout(ctx context.Context, name string) (*object.Folder, error) {
	top := object.NewFolder(a.client, a.registry.Any("Datacenter").(*simulator.Datacenter).VmFolder)
	taken, err := object.NewSearchIndex(a.client).FindChild(ctx, top, name)
	if err != nil || taken == nil {
		return top, err
	}
	return top.CreateFolder(ctx, fmt.Sprint("folder-", len(a.registry.All("Folder"))))
}

func hardware(wanted seed) (types.VirtualMachineConfigSpec, error) {
	spec := types.VirtualMachineConfigSpec{
		Name:              fmt.Sprint("seed-", seeds.Add(1)),
		Annotation:        wanted.Notes,
		GuestId:           string(types.VirtualMachineGuestOsIdentifierOtherLinux64Guest),
		Files:             &types.VirtualMachineFileInfo{VmPathName: firstDatastore},
		NumCPUs:           2,
		NumCoresPerSocket: types.NewInt32(2),
		MemoryMB:          2048,
	}
	var devices object.VirtualDeviceList
	controller, err := devices.CreateSCSIController("pvscsi")
	if err != nil {
		return spec, err
	}
	disk := devices.CreateDisk(controller.(types.BaseVirtualController), types.ManagedObjectReference{}, "")
	disk.CapacityInKB = 10 << 20
	network := types.VirtualDeviceDeviceBackingInfo{DeviceName: "VM Network"}
	card, err := devices.CreateEthernetCard("e1000", &types.VirtualEthernetCardNetworkBackingInfo{VirtualDeviceDeviceBackingInfo: network})
	if err != nil {
		return spec, err
	}
	spec.DeviceChange, err = append(devices, controller, disk, card).ConfigSpec(types.VirtualDeviceConfigSpecOperationAdd)
	return spec, err
}

type target struct {
	Name     string
	Template bool
}

// each acts on every VM or template of the name; there must be one.
func (a *admin) each(wanted target, act func(*object.VirtualMachine, vmView) error) error {
	views := slices.DeleteFunc(a.views(), func(view vmView) bool {
		return view.Name != wanted.Name || view.template != wanted.Template
	})
	if len(views) == 0 {
		return fmt.Errorf("there is no %+v", wanted)
	}
	for _, view := range views {
		if err := act(object.NewVirtualMachine(a.client, view.reference), view); err != nil {
			return err
		}
	}
	return nil
}

func (a *admin) powerOff(ctx context.Context, wanted target) error {
	return a.each(wanted, func(vm *object.VirtualMachine, view vmView) error {
		if !view.Running {
			return nil
		}
		return finish(vm.PowerOff(ctx))
	})
}

func (a *admin) destroy(ctx context.Context, wanted target) error {
	if err := a.powerOff(ctx, wanted); err != nil {
		return err
	}
	return a.each(wanted, func(vm *object.VirtualMachine, _ vmView) error { return finish(vm.Destroy(ctx)) })
}

// attachVolume adds the disk volume.vmdk from outside the VM's folder, as a CSI driver would.
func (a *admin) attachVolume(ctx context.Context, wanted target) error {
	return a.each(wanted, func(vm *object.VirtualMachine, _ vmView) error {
		devices, err := vm.Device(ctx)
		if err != nil {
			return err
		}
		controller, err := devices.FindDiskController("scsi")
		if err != nil {
			return err
		}
		disk := devices.CreateDisk(controller, types.ManagedObjectReference{}, firstDatastore+" volume.vmdk")
		disk.CapacityInKB = 1 << 20
		return vm.AddDevice(ctx, disk)
	})
}

// link gives a clone's disk that of its template as the parent.
func (a *admin) link(_ context.Context, wanted target) error {
	backing := func(view vmView) *types.VirtualDiskFlatVer2BackingInfo {
		devices := object.VirtualDeviceList(a.registry.Get(view.reference).(*simulator.VirtualMachine).Config.Hardware.Device)
		return devices.SelectByType(&types.VirtualDisk{})[0].GetVirtualDevice().Backing.(*types.VirtualDiskFlatVer2BackingInfo)
	}
	return a.each(wanted, func(_ *object.VirtualMachine, clone vmView) error {
		return a.each(target{clone.Source, true}, func(_ *object.VirtualMachine, source vmView) error {
			backing(clone).Parent = backing(source)
			return nil
		})
	})
}

func finish(task *object.Task, err error) error {
	if err != nil {
		return err
	}
	return task.Wait(context.Background())
}
