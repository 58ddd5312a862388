openapi: 3.1.0
info:
  title: Refit plugin protocol
  version: "1"
  description: >-
    How Refit calls a VM platform's driver in another process. Every reply, errors too, carries the
    header `Refit-Protocol: 1`. Both ends ignore fields that they do not know. Refit may give up on
    a call and repeat it while the first still runs.
  license: {name: Apache-2.0, identifier: Apache-2.0}
security:
  - token: []
paths:
  /v1/templates:
    post:
      operationId: templates
      summary: List every template. A list that may be incomplete is an error.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/ListTemplates"}
            example: {}
      responses:
        "200":
          description: At most 4 MiB.
          headers: {Refit-Protocol: {$ref: "#/components/headers/Refit-Protocol"}}
          content: {application/json: {schema: {$ref: "#/components/schemas/Listed"}}}
        default: {$ref: "#/components/responses/Failure"}
  /v1/find:
    post:
      operationId: find
      summary: Find the VM that carries the owner's marker. A look-up that failed is an error.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Find"}
            example:
              owner: {marker: 3ff7dc75-aace-43d7-b079-351b4ae74f3a, name: prod-a-x7k2p-3ff7dc75, namespace: default, cluster: prod}
      responses:
        "200":
          description: At most 64 KiB.
          headers: {Refit-Protocol: {$ref: "#/components/headers/Refit-Protocol"}}
          content: {application/json: {schema: {$ref: "#/components/schemas/Found"}}}
        default: {$ref: "#/components/responses/Failure"}
  /v1/create:
    post:
      operationId: create
      summary: Bring the owner's VM toward Running, creating it only if the platform has none.
      description: >-
        Refit repeats this after an error, a crash or the state Creating, when the template may be
        gone. A request that is refused leaves no VM, except a clone that only lacks the room to run.
      requestBody:
        required: true
        description: At most 2 MiB.
        content:
          application/json:
            schema: {$ref: "#/components/schemas/VmRequest"}
            example:
              owner: {marker: 3ff7dc75-aace-43d7-b079-351b4ae74f3a, name: prod-a-x7k2p-3ff7dc75, namespace: default, cluster: prod}
              template: debian-12
              cpus: 4
              memoryMiB: 8192
              interfaces:
                - network: nodes
                  addresses: [{address: 192.0.2.10, prefix: 24, gateway: 192.0.2.1}]
                  nameservers: [192.0.2.53]
              options: {}
              bootstrap: {format: cloud-config, data: "#cloud-config\n"}
      responses:
        "200":
          description: At most 64 KiB.
          headers: {Refit-Protocol: {$ref: "#/components/headers/Refit-Protocol"}}
          content: {application/json: {schema: {$ref: "#/components/schemas/Created"}}}
        default: {$ref: "#/components/responses/Failure"}
  /v1/delete:
    post:
      operationId: delete
      summary: Remove the owner's VM, with the disks and ports made for it and no others.
      description: >-
        Refit repeats this until it answers Gone, which is also the answer when there never was a
        VM. It must not answer Gone while an earlier create could still produce one.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Delete"}
            example:
              owner: {marker: 3ff7dc75-aace-43d7-b079-351b4ae74f3a, name: prod-a-x7k2p-3ff7dc75, namespace: default, cluster: prod}
      responses:
        "200":
          description: At most 64 KiB.
          headers: {Refit-Protocol: {$ref: "#/components/headers/Refit-Protocol"}}
          content: {application/json: {schema: {$ref: "#/components/schemas/Deleted"}}}
        default: {$ref: "#/components/responses/Failure"}
  /v1/capacity:
    post:
      operationId: capacity
      summary: Tell the room that is left for new VMs.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Measure"}
            example: {}
      responses:
        "200":
          description: At most 64 KiB.
          headers: {Refit-Protocol: {$ref: "#/components/headers/Refit-Protocol"}}
          content: {application/json: {schema: {$ref: "#/components/schemas/Capacity"}}}
        default: {$ref: "#/components/responses/Failure"}
  /v1/import:
    post:
      operationId: import
      summary: With the ability Import. Make a template of the body, unless one has the owner's marker.
      description: >-
        The template must not be listed before the body has been read to its end. Refit breaks the
        connection before the last byte if the checksum is wrong.
      parameters:
        - name: Refit-Image
          in: header
          required: true
          description: This JSON, in base64.
          content: {application/json: {schema: {$ref: "#/components/schemas/NewImage"}}}
      requestBody:
        required: true
        content: {application/octet-stream: {}}
      responses:
        "200":
          description: At most 64 KiB.
          headers: {Refit-Protocol: {$ref: "#/components/headers/Refit-Protocol"}}
          content: {application/json: {schema: {$ref: "#/components/schemas/Accepted"}}}
        default: {$ref: "#/components/responses/Failure"}
  /v1/capture:
    post:
      operationId: capture
      summary: With the ability Build. Start to make a template of the owner's stopped VM, or go on with that.
      description: Refit repeats this until the template is listed with the marker, and then deletes the VM.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Capture"}
            example:
              image:
                owner: {marker: 0b1c6a52-5d0e-4c3b-9a55-7f7d1f0e2a11, name: kube-v1-35-1-0b1c6a52, namespace: platform, cluster: image-1}
                name: kube-v1.35.1
                kubeVersion: v1.35.1
                options: {}
      responses:
        "200":
          description: At most 64 KiB.
          headers: {Refit-Protocol: {$ref: "#/components/headers/Refit-Protocol"}}
          content: {application/json: {schema: {$ref: "#/components/schemas/Accepted"}}}
        default: {$ref: "#/components/responses/Failure"}
  /v1/delete-image:
    post:
      operationId: deleteImage
      summary: With either ability. Remove what import and capture made for the owner, and no copy of it.
      description: Refit repeats this until it answers Gone. Refuse a template on which a VM's disk rests.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/DeleteImage"}
            example:
              owner: {marker: 0b1c6a52-5d0e-4c3b-9a55-7f7d1f0e2a11, name: kube-v1-35-1-0b1c6a52, namespace: platform, cluster: image-1}
              scope: All
      responses:
        "200":
          description: At most 64 KiB.
          headers: {Refit-Protocol: {$ref: "#/components/headers/Refit-Protocol"}}
          content: {application/json: {schema: {$ref: "#/components/schemas/Deleted"}}}
        default: {$ref: "#/components/responses/Failure"}
components:
  securitySchemes:
    token: {type: http, scheme: bearer, description: The key `token` of the provider's Secret.}
  headers:
    Refit-Protocol:
      required: true
      schema: {type: string, enum: ["1"]}
  responses:
    Failure:
      description: Any status but 200. Refit goes by `kind`, not by the status.
      headers: {Refit-Protocol: {$ref: "#/components/headers/Refit-Protocol"}}
      content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
  schemas:
    ListTemplates: {type: object}
    Listed:
      type: object
      required: [templates]
      properties:
        templates: {type: array, maxItems: 10000, items: {$ref: "#/components/schemas/Template"}}
        abilities:
          type: [array, "null"]
          description: Refit makes no optional call, and asks for no data disk, unless it is announced here.
          items: {type: string, enum: [Import, Build, DataDisks]}
    NewImage:
      type: object
      required: [owner, name, kubeVersion]
      properties:
        owner: {$ref: "#/components/schemas/Owner"}
        name: {type: string, description: The template's name.}
        kubeVersion: {type: string, description: For the template's metadata.}
        sha256: {type: [string, "null"], description: Of an import's content. Refit has checked it.}
        options: {type: object, description: An import's driver options.}
    Accepted: {type: object}
    Capture:
      type: object
      required: [image]
      properties:
        image: {$ref: "#/components/schemas/NewImage"}
    DeleteImage:
      type: object
      required: [owner, scope]
      properties:
        owner: {$ref: "#/components/schemas/Owner"}
        scope: {type: string, enum: [Unfinished, All], description: Unfinished spares a template that is listed.}
    Find:
      type: object
      required: [owner]
      properties:
        owner: {$ref: "#/components/schemas/Owner"}
    Found:
      type: object
      required: [vm]
      properties:
        vm:
          description: Null only if the platform said that there is none.
          anyOf: [{$ref: "#/components/schemas/Vm"}, {type: "null"}]
    Created:
      type: object
      required: [vm]
      properties:
        vm: {$ref: "#/components/schemas/Vm"}
    Delete:
      type: object
      required: [owner]
      properties:
        owner: {$ref: "#/components/schemas/Owner"}
    Deleted:
      type: object
      required: [deletion]
      properties:
        deletion: {type: string, enum: [Gone, InProgress]}
    Measure: {type: object}
    Capacity:
      type: object
      description: Free room. An absent field is unlimited or unknown.
      properties:
        vms: {type: [integer, "null"], minimum: 0}
        cpus: {type: [integer, "null"], minimum: 0}
        memoryMiB: {type: [integer, "null"], minimum: 0}
        diskGiB: {type: [integer, "null"], minimum: 0}
    Template:
      type: object
      description: At most 1024 bytes as compact JSON, without control characters.
      required: [id, name]
      properties:
        id: {type: string, minLength: 1, description: Unique on the platform.}
        revision: {type: [string, "null"], description: "Changes with the image, if that can happen under one id."}
        name: {type: string, minLength: 1, description: Not always unique.}
        path: {type: [string, "null"], description: "The name with its folder, catalog or version."}
        kubeVersion: {type: [string, "null"], description: "By the image's own metadata, never by its name."}
        minDiskGiB: {type: [integer, "null"], minimum: 0, description: The smallest boot disk that the image fits.}
        snapshots: {type: [array, "null"], items: {type: string}, description: Where linked clones need one.}
        sizeBytes: {type: [integer, "null"], minimum: 0, description: The room that it takes.}
        createdAt: {type: [string, "null"], format: date-time}
        marker: {type: [string, "null"], description: "The owner's, if import or capture made it. A copy has none."}
    Owner:
      type: object
      description: The machine that a VM belongs to, or the NodeImage that a template does.
      required: [marker, name, namespace, cluster]
      properties:
        marker: {type: string, format: uuid, description: To store on the VM and find it by.}
        name: {type: string, pattern: "^[a-z][-a-z0-9]{0,62}$", description: The VM's name and host name.}
        namespace: {type: string}
        cluster: {type: string}
    VmRequest:
      type: object
      description: A setting that the platform cannot honour is refused with InvalidRequest, never ignored.
      required: [owner, template, bootstrap]
      properties:
        owner: {$ref: "#/components/schemas/Owner"}
        template: {type: string, description: "A template's name, path or id."}
        cpus: {type: [integer, "null"], minimum: 0}
        memoryMiB: {type: [integer, "null"], minimum: 0}
        diskGiB: {type: [integer, "null"], minimum: 0}
        dataDisksGiB:
          type: array
          description: With the ability DataDisks. Empty disks that come and go with the VM.
          items: {type: integer, minimum: 0}
        role:
          description: A hint. ControlPlane should not share a host with another of its cluster; Build becomes a template.
          anyOf: [{type: string, enum: [ControlPlane, Build]}, {type: "null"}]
        interfaces:
          type: array
          description: Empty means one interface on the default network, addressed by the platform.
          items: {$ref: "#/components/schemas/Interface"}
        zone: {type: [string, "null"], description: The name of the Machine's failure domain.}
        options: {type: object, description: The machine's driver options. An unknown key is refused.}
        bootstrap:
          type: object
          description: What the guest runs at first boot. It holds the cluster's keys.
          required: [format, data]
          properties:
            format: {type: string, enum: [cloud-config, ignition]}
            data: {type: string, description: To reach the guest byte for byte.}
    Interface:
      type: object
      properties:
        network: {type: [string, "null"], description: Absent means the default network.}
        addresses:
          type: array
          description: Empty leaves addressing to DHCP or the platform.
          items:
            type: object
            required: [address, prefix]
            properties:
              address: {type: string, description: An IPv4 or IPv6 address.}
              prefix: {type: integer, minimum: 0, maximum: 128}
              gateway: {type: [string, "null"]}
        nameservers: {type: array, items: {type: string}}
    Vm:
      type: object
      required: [marker, state]
      properties:
        marker: {type: string, description: As read back from the platform. It must be the owner's.}
        providerID:
          type: string
          maxLength: 512
          description: >-
            `platform://id` in ASCII without spaces, as the platform's cloud controller manager gives
            it to Nodes. Required in the states Running and Stopped.
        state: {type: string, enum: [Creating, Running, Stopped, Deleting, Failed]}
        addresses:
          type: array
          description: Null counts as none.
          maxItems: 64
          items:
            type: object
            required: [type, address]
            properties:
              type: {type: string, enum: [Hostname, InternalIP, ExternalIP]}
              address: {type: string, minLength: 1, maxLength: 253}
        fault: {type: [string, "null"], description: The platform's reason for the state Failed.}
    Error:
      type: object
      required: [kind, message]
      properties:
        kind:
          type: string
          enum:
            - InvalidConfig
            - LoginFailed
            - Forbidden
            - InvalidRequest
            - TemplateMissing
            - TemplateAmbiguous
            - NameTaken
            - QuotaExceeded
            - BootstrapTooLarge
            - Throttled
            - Unavailable
            - UnexpectedReply
            - TaskFailed
        message:
          type: string
          description: The cause, without credentials or bootstrap data. Refit shows the first 1000 characters.
