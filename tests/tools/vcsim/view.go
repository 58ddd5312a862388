package main

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/vmware/govmomi/simulator"
	"github.com/vmware/govmomi/vim25/mo"
	"github.com/vmware/govmomi/vim25/types"
)

const sourceKey = "vcsim.source"

// recordSource notes the template's name on each clone, since vSphere keeps no such link.
func recordSource(ctx *simulator.Context, method *simulator.Method) (mo.Reference, types.BaseMethodFault) {
	clone, isClone := method.Body.(*types.CloneVM_Task)
	if !isClone {
		return nil, nil
	}
	if source, found := ctx.Map.Get(method.This).(*simulator.VirtualMachine); found {
		if clone.Spec.Config == nil {
			clone.Spec.Config = &types.VirtualMachineConfigSpec{}
		}
		note := &types.OptionValue{Key: sourceKey, Value: source.Name}
		clone.Spec.Config.ExtraConfig = append(clone.Spec.Config.ExtraConfig, note)
	}
	return nil, nil
}

type vmView struct {
	reference types.ManagedObjectReference
	template  bool

	Name      string   `json:"name"`
	Source    string   `json:"source"`
	Running   bool     `json:"running"`
	UUID      string   `json:"uuid"`
	Hostname  string   `json:"hostname"`
	UserData  *string  `json:"user_data"`
	Ignition  *string  `json:"ignition"`
	Addresses []string `json:"addresses,omitempty"`
	CPUs      int32    `json:"cpus"`
	MemoryMiB int32    `json:"memory_mib"`
	DisksGiB  []int64  `json:"disks_gib,omitempty"`
	Networks  []string `json:"networks,omitempty"`
	Folder    string   `json:"folder"`
	Pool      string   `json:"pool"`
	Cluster   string   `json:"cluster"`
	Files     string   `json:"files"`

	Marks map[string]string `json:"marks"`
}

func (a *admin) vms(context.Context) ([]vmView, error) {
	return slices.DeleteFunc(a.views(), func(view vmView) bool { return view.template }), nil
}

func (a *admin) templates(context.Context) ([]vmView, error) {
	return slices.DeleteFunc(a.views(), func(view vmView) bool { return !view.template }), nil
}

// rules names the VMs of each anti-affinity rule.
func (a *admin) rules(context.Context) ([][]string, error) {
	rules := [][]string{}
	for _, entity := range a.registry.All("ClusterComputeResource") {
		config := entity.(*simulator.ClusterComputeResource).ConfigurationEx.(*types.ClusterConfigInfoEx)
		for _, rule := range config.Rule {
			if apart, is := rule.(*types.ClusterAntiAffinityRuleSpec); is {
				names := []string{}
				for _, vm := range apart.Vm {
					names = append(names, a.name(&vm))
				}
				slices.Sort(names)
				rules = append(rules, names)
			}
		}
	}
	return rules, nil
}

func (a *admin) views() []vmView {
	views := []vmView{}
	for _, entity := range a.registry.All("VirtualMachine") {
		vm := entity.(*simulator.VirtualMachine)
		a.registry.WithLock(&simulator.Context{}, vm, func() { views = append(views, a.view(&vm.VirtualMachine)) })
	}
	slices.SortFunc(views, func(left, right vmView) int { return strings.Compare(left.Name, right.Name) })
	return views
}

func (a *admin) view(vm *mo.VirtualMachine) vmView {
	view := vmView{
		reference: vm.Self,
		template:  vm.Config.Template,
		Name:      unescaped.Replace(vm.Name),
		Source:    unescaped.Replace(setting(vm, sourceKey)),
		Running:   vm.Runtime.PowerState == types.VirtualMachinePowerStatePoweredOn,
		UUID:      vm.Config.Uuid,
		Hostname:  readMetadata(vm).Hostname,
		UserData:  guestinfo(vm, "userdata"),
		Ignition:  guestinfo(vm, "ignition.config.data"),
		CPUs:      vm.Config.Hardware.NumCPU,
		MemoryMiB: vm.Config.Hardware.MemoryMB,
		Folder:    a.name(vm.Parent),
		Pool:      a.name(vm.ResourcePool),
		Files:     vm.Config.Files.VmPathName,
		Marks:     map[string]string{"instanceUuid": vm.Config.InstanceUuid},
	}
	for _, option := range vm.Config.ExtraConfig {
		if key := option.GetOptionValue().Key; strings.HasPrefix(key, "refit.") {
			view.Marks[key] = setting(vm, key)
		}
	}
	if vm.ResourcePool != nil {
		view.Cluster = a.name(&a.registry.Get(*vm.ResourcePool).(*simulator.ResourcePool).Owner)
	}
	for _, device := range vm.Config.Hardware.Device {
		switch backing := device.GetVirtualDevice().Backing.(type) {
		case *types.VirtualDiskFlatVer2BackingInfo:
			view.DisksGiB = append(view.DisksGiB, device.(*types.VirtualDisk).CapacityInKB>>20)
		case *types.VirtualEthernetCardNetworkBackingInfo:
			view.Networks = append(view.Networks, backing.DeviceName)
		case *types.VirtualEthernetCardDistributedVirtualPortBackingInfo:
			group := types.ManagedObjectReference{Type: "DistributedVirtualPortgroup", Value: backing.Port.PortgroupKey}
			view.Networks = append(view.Networks, a.registry.Get(group).(*simulator.DistributedVirtualPortgroup).Name)
		}
	}
	for _, card := range vm.Guest.Net {
		for _, address := range card.IpAddress {
			if card.DeviceConfigId > 0 && address != linkLocal {
				view.Addresses = append(view.Addresses, address)
			}
		}
	}
	return view
}

func (a *admin) name(reference *types.ManagedObjectReference) string {
	if reference == nil {
		return ""
	}
	return a.registry.Get(*reference).(mo.Entity).Entity().Name
}

func setting(vm *mo.VirtualMachine, key string) string {
	for _, entry := range vm.Config.ExtraConfig {
		if option := entry.GetOptionValue(); option.Key == key {
			return fmt.Sprint(option.Value)
		}
	}
	return ""
}

func (a *admin) datastoreURLs(context.Context) (map[string]string, error) {
	urls := map[string]string{}
	for _, entity := range a.registry.All("Datastore") {
		datastore := entity.(*simulator.Datastore)
		urls[datastore.Name] = datastore.Summary.Url
	}
	return urls, nil
}

// diskFiles names the virtual disks on all datastores, which the simulator keeps under TMPDIR.
func diskFiles(context.Context) ([]string, error) {
	names := []string{}
	err := filepath.WalkDir(os.TempDir(), func(path string, _ fs.DirEntry, err error) error {
		if strings.HasSuffix(path, ".vmdk") && !strings.HasSuffix(path, "-flat.vmdk") {
			names = append(names, filepath.Base(path))
		}
		return err
	})
	slices.Sort(names)
	return names, err
}
